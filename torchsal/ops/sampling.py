"""Bilinear sampling. Borders repeat."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .dispatch import like_first, operator
from .grids import pixel_grid
from .signature import Limit, floats


def sample_reference(image: Tensor, positions: Tensor) -> Tensor:
    x = positions[:, 0] * (2 / max(image.shape[3] - 1, 1)) - 1
    y = positions[:, 1] * (2 / max(image.shape[2] - 1, 1)) - 1
    return F.grid_sample(image, torch.stack([x, y], 3), padding_mode="border", align_corners=True)


def warp_reference(image: Tensor, flow: Tensor) -> Tensor:
    return sample_reference(image, pixel_grid(flow) + flow)


@operator(
    sample_reference,
    lambda image, positions: image.new_empty(*image.shape[:2], *positions.shape[2:]),
    image=floats("B C H W"),
    positions=floats("B 2 h w"),
    H=Limit(1),
    W=Limit(1),
)
def sample(image: Tensor, positions: Tensor) -> Tensor:
    """Read `image`, `(B, C, H, W)`, at `positions`, `(B, 2, h, w)` x and y in pixels."""
    return torch.ops.torchsal.sample(image, positions)


@operator(warp_reference, like_first, image=floats("B C H W"), flow=floats("B 2 H W"), H=Limit(1), W=Limit(1))
def warp(image: Tensor, flow: Tensor) -> Tensor:
    """Read `image`, `(B, C, H, W)`, where `flow`, `(B, 2, H, W)` in pixels, points."""
    return torch.ops.torchsal.warp(image, flow)
