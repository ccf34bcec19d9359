"""Filters on the near neighbours of each pixel of `(B, C, H, W)` images. Borders repeat."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .dispatch import operator
from .grids import neighbours
from .signature import Limit, floats


def blur_reference(image: Tensor, reach: int = 1) -> Tensor:
    wide = F.pad(image, [reach, reach, reach, reach], mode="replicate")
    rows = (wide[:, :, : -2 * reach] + wide[:, :, 2 * reach :]).add(wide[:, :, reach:-reach], alpha=2)
    sums = (rows[..., : -2 * reach] + rows[..., 2 * reach :]).add(rows[..., reach:-reach], alpha=2)
    return (sums / 16).contiguous()


def steps_reference(image: Tensor, backward: bool = False) -> Tensor:
    before, after = (1, 0) if backward else (0, 1)
    across = F.pad(image.diff(dim=3).abs().sum(1, keepdim=True), [before, after])
    down = F.pad(image.diff(dim=2).abs().sum(1, keepdim=True), [0, 0, before, after])
    return torch.cat([across, down], 1).contiguous()


def gradient_norm_reference(image: Tensor) -> Tensor:
    left, right, up, down = neighbours(image)
    return ((right - left).square() + (down - up).square()).sum(1, keepdim=True).add(1e-10).sqrt() / 2


@operator(blur_reference, lambda image, _: image.new_empty(image.shape), image=floats("B C H W"), reach=Limit(1))
def blur(image: Tensor, reach: int = 1) -> Tensor:
    """Filter by 1-2-1 along both axes, with the taps `reach` pixels apart."""
    return torch.ops.torchsal.blur(image, reach)


@operator(
    steps_reference, lambda image, _: image.new_empty(image.shape[0], 2, *image.shape[2:]), image=floats("B C H W")
)
def steps(image: Tensor, backward: bool = False) -> Tensor:
    """Return `(B, 2, H, W)`: the L1 difference to the pixel on the right and below, or on the left and above."""
    return torch.ops.torchsal.steps(image, backward)


@operator(
    gradient_norm_reference, lambda image: image.new_empty(image.shape[0], 1, *image.shape[2:]), image=floats("B C H W")
)
def gradient_norm(image: Tensor) -> Tensor:
    """Return `(B, 1, H, W)`: the length of the central-difference gradient over all channels."""
    return torch.ops.torchsal.gradient_norm(image)
