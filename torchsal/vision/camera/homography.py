"""Homographies on coordinates that run from -1 to 1 across the frame, as `torchsal.ops.project` takes them."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.grids import unit_grid
from ...ops.surfaces import quadratic
from ...runtime.stage import Stage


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


class CameraHomography(Stage):
    """Return the `(..., 3, 3)` homographies nearest to `(..., 6, 2)` camera fits, less the identity."""

    PROBES = 5  # They are matched by least squares on a square grid with this many points along a side.

    solution: Tensor

    def __init__(self) -> None:
        super().__init__()
        points = unit_grid(torch.empty(self.PROBES, self.PROBES, dtype=torch.float64, device="cpu"))
        jacobian, terms = warp_jacobian(points), quadratic(points[:2].T)
        by_term = (jacobian @ terms).permute(2, 0, 1) @ inverse((jacobian @ jacobian.mT).sum(0))
        solution = F.pad(by_term, [0, 1]).flatten(0, 1).to(torch.get_default_device(), torch.get_default_dtype())
        self.register_buffer("solution", solution, persistent=False)

    def forward(self, fits: Tensor, height: int, width: int) -> Tensor:
        """The `fits` give a flow at the size `height x width`."""
        x_terms, y_terms = fits.unbind(-1)
        shifts = torch.stack([x_terms * (2 / width), y_terms * (2 / height)], -1)
        return (shifts.flatten(-2) @ self.solution.to(fits.dtype)).unflatten(-1, [3, 3])


def chain_camera_motion(steps: Tensor, partners: Tensor) -> Tensor:
    """Return `(B, T, 3, 3)` in float64: the homography from each clip's first frame to each of its frames.

    `steps`, `(B, T, 3, 3)`, are the `CameraHomography` to the frames `partners`, `(B, T)`.
    """
    count, steps = steps.shape[1], steps.double()
    gaps = partners - torch.arange(count, device=steps.device)
    from_previous = F.pad((steps / (gaps + (gaps == 0))[..., None, None])[:, :-1], [0, 0, 0, 0, 1, 0])
    unmoved = identity(steps)
    path, span = (unmoved + from_previous).flatten(0, 1), 1
    frames = torch.arange(path.shape[0], device=path.device).view(-1, 1, 1) % count
    while span < count:  # A cumulative product, in log2(count) steps.
        earlier = torch.where(frames >= span, path.roll(span, 0), unmoved)
        path, span = path.bmm(earlier), 2 * span
        path = path / torch.linalg.vector_norm(path, dim=[1, 2], keepdim=True)
    return path.view(-1, count, 3, 3)
