"""Sampling through homographies."""

import torch
from torch import Tensor

from .dispatch import operator
from .grids import unit_grid
from .sampling import sample_reference
from .signature import Limit, floats, int64


def project_reference(images: Tensor, sources: Tensor, homographies: Tensor) -> tuple[Tensor, Tensor]:
    height, width = images.shape[2], images.shape[3]
    u, v, depth = (homographies @ unit_grid(images)).unflatten(2, [height, width]).unbind(1)
    u, v = u / depth.clamp(min=0.05), v / depth.clamp(min=0.05)  # As in csrc/project/kernel.h.
    positions = torch.stack([(u + 1) * (width / 2), (v + 1) * (height / 2)], 1) - 0.5
    margin = torch.minimum((1 - u.abs()) * (width / 2), (1 - v.abs()) * (height / 2))
    sampled = sample_reference(images[sources.clamp(0, images.shape[0] - 1)], positions)
    return sampled, (margin[:, None] + 0.5).clamp(0, 1)


def _fake(images: Tensor, sources: Tensor, homographies: Tensor) -> tuple[Tensor, Tensor]:
    views = sources.shape[0]
    return images.new_empty(views, *images.shape[1:]), images.new_empty(views, 1, *images.shape[2:])


@operator(
    project_reference,
    _fake,
    images=floats("M C H W"),
    sources=int64("B"),
    homographies=floats("B 3 3"),
    H=Limit(1),
    W=Limit(1),
)
def project(images: Tensor, sources: Tensor, homographies: Tensor) -> tuple[Tensor, Tensor]:
    """Read the `images`, `(M, C, H, W)`, that `sources`, `(B,)`, names, where `(B, 3, 3)` `homographies` point.

    A homography acts on places that run from -1 to 1 across the image. Borders repeat. Returns the `(B, C, H, W)`
    values, and how much of each pixel lands inside its image, as `(B, 1, H, W)` in [0, 1].
    """
    return torch.ops.torchsal.project(images, sources, homographies)
