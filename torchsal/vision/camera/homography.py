"""Homographies on places that run from -1 to 1 across the frame, as `torchsal.ops.project` takes them."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.grids import unit_grid
from ...ops.surfaces import quadratic


def identity(like: Tensor) -> Tensor:
    return torch.eye(3, dtype=like.dtype, device=like.device)


def nudge(parameters: Tensor) -> Tensor:
    """Return the `(..., 3, 3)` homographies whose first eight entries differ from the identity's by `(..., 8)`."""
    return identity(parameters) + F.pad(parameters, [0, 1]).unflatten(-1, [3, 3])


def inverse(homographies: Tensor) -> Tensor:
    return torch.linalg.inv_ex(homographies)[0]


def shifts_by_parameter(places: Tensor) -> Tensor:
    """Return `(2, 8, n)`: how far in x and in y each parameter of `nudge` moves the `(3, n)` of a `unit_grid`."""
    still, flat = torch.zeros_like(places), places[:2]
    across, down = (flat[:, None] * -flat).unbind(0)
    return torch.cat([places, still, across, still, places, down]).view(2, 8, -1)


def camera_path(fits: Tensor, partners: Tensor, height: int, width: int, probes: int = 5) -> Tensor:
    """Return `(B, T, 3, 3)` in float64: the homography from each clip's first frame to each of its frames.

    Args:
        fits: `(B, T, 6, 2)`, the camera's flow to a partner frame, on a grid of `height` and `width`.
        partners: `(B, T)`, the numbers of those frames.
        height: see `fits`.
        width: likewise.
        probes: a homography is matched to each fit on a square of this many places a side.
    """
    count, places = fits.shape[1], unit_grid(fits.new_empty(probes, probes).double())
    across, down = (quadratic(places[:2].mT) @ fits.double()).unbind(3)
    shifts = torch.cat(shifts_by_parameter(places).unbind(0), 1)
    parameters = torch.cat([across * (2 / width), down * (2 / height)], 2) @ shifts.mT @ inverse(shifts @ shifts.mT)
    gaps = partners - torch.arange(count, device=fits.device)
    path, reach = nudge(F.pad((parameters / (gaps + (gaps == 0))[..., None])[:, :-1], [0, 0, 1, 0])), 1
    path, unmoved = path.flatten(0, 1), identity(path)
    frames = torch.arange(path.shape[0], device=path.device).view(-1, 1, 1) % count
    while reach < count:
        earlier = torch.where(frames >= reach, path.roll(reach, 0), unmoved)
        path, reach = path.bmm(earlier), 2 * reach
        path = path / torch.linalg.vector_norm(path, dim=[1, 2], keepdim=True)
    return path.view(-1, count, 3, 3)
