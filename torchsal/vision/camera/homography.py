"""Homographies on coordinates that run from -1 to 1 across the frame, as `torchsal.ops.project` takes them."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.grids import unit_grid
from ...ops.surfaces import quadratic


def identity(like: Tensor) -> Tensor:
    return torch.eye(3, dtype=like.dtype, device=like.device)


def inverse(matrices: Tensor) -> Tensor:
    """Invert matrices without the check for errors, which would read back from a GPU."""
    return torch.linalg.inv_ex(matrices)[0]


def warp_jacobian(points: Tensor) -> Tensor:
    """Return `(2, 8, n)`: how the x and y of `(3, n)` points move with each of the identity's first eight entries."""
    zeros, xy = torch.zeros_like(points), points[:2]
    x_perspective, y_perspective = (xy[:, None] * -xy).unbind(0)
    return torch.cat([points, zeros, x_perspective, zeros, points, y_perspective]).view(2, 8, -1)


def chain_camera_motion(fits: Tensor, partners: Tensor, height: int, width: int, probes: int = 5) -> Tensor:
    """Return `(B, T, 3, 3)` in float64: the homography from each clip's first frame to each of its frames.

    `fits`, `(B, T, 6, 2)`, give the camera's flow to the frames `partners`, `(B, T)`, at the size `height x width`.
    Each is approximated by a homography, by least squares on `probes x probes` points.
    """
    count, points = fits.shape[1], unit_grid(fits.new_empty(probes, probes).double())
    x_flow, y_flow = (quadratic(points[:2].mT) @ fits.double()).unbind(3)
    jacobian = torch.cat(warp_jacobian(points).unbind(0), 1)
    shifts = torch.cat([x_flow * (2 / width), y_flow * (2 / height)], 2)
    parameters = shifts @ jacobian.mT @ inverse(jacobian @ jacobian.mT)
    gaps = partners - torch.arange(count, device=fits.device)
    from_previous = F.pad((parameters / (gaps + (gaps == 0))[..., None])[:, :-1], [0, 1, 1, 0])
    unmoved = identity(parameters)
    path, span = (unmoved + from_previous.unflatten(2, [3, 3])).flatten(0, 1), 1
    frames = torch.arange(path.shape[0], device=path.device).view(-1, 1, 1) % count
    while span < count:  # A cumulative product, in log2(count) steps.
        earlier = torch.where(frames >= span, path.roll(span, 0), unmoved)
        path, span = path.bmm(earlier), 2 * span
        path = path / torch.linalg.vector_norm(path, dim=[1, 2], keepdim=True)
    return path.view(-1, count, 3, 3)
