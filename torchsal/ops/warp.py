"""Bilinear sampling. Borders repeat."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .grids import pixel_grid
from .native import Operator, register


def sample_reference(image: Tensor, positions: Tensor) -> Tensor:
    x = positions[:, 0] * (2 / max(image.shape[3] - 1, 1)) - 1
    y = positions[:, 1] * (2 / max(image.shape[2] - 1, 1)) - 1
    return F.grid_sample(image, torch.stack([x, y], 3), padding_mode="border", align_corners=True)


def warp_reference(image: Tensor, flow: Tensor) -> Tensor:
    return sample_reference(image, pixel_grid(flow) + flow)


register("sample", sample_reference, lambda image, positions: image.new_empty(*image.shape[:2], *positions.shape[2:]))
register("warp", warp_reference, lambda image, _: image.new_empty(image.shape))


class Sample(Operator):
    """Read `image`, `(B, C, H, W)`, at `positions`, `(B, 2, h, w)` in pixels."""

    def forward(self, image: Tensor, positions: Tensor) -> Tensor:
        if self.native:
            return torch.ops.torchsal.sample(image, positions)
        else:
            return sample_reference(image, positions)


class Warp(Operator):
    """Read `image`, `(B, C, H, W)`, where `flow`, `(B, 2, H, W)` in pixels, points."""

    def forward(self, image: Tensor, flow: Tensor) -> Tensor:
        if self.native:
            return torch.ops.torchsal.warp(image, flow)
        else:
            return warp_reference(image, flow)
