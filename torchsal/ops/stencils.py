"""Filters on the near neighbours of each pixel of `(B, C, H, W)` images. Borders repeat."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from .dispatch import like_first, operator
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


def dilate_reference(image: Tensor) -> Tensor:
    wide = F.pad(image, [1, 1, 1, 1], mode="replicate")
    rows = torch.maximum(torch.maximum(wide[..., :-2], wide[..., 2:]), wide[..., 1:-1])
    return torch.maximum(torch.maximum(rows[..., :-2, :], rows[..., 2:, :]), rows[..., 1:-1, :]).contiguous()


def _blur_backward(needed: Sequence[bool], image: Tensor, reach: int, gradient: Tensor) -> list[Tensor]:
    """The filter is symmetric, and what it spreads past the border goes back to the pixels that were repeated."""
    spread = blur(F.pad(gradient, [reach] * 4), reach)
    return [torch.ops.aten.replication_pad2d_backward(spread, image, [reach] * 4)]


@operator(dilate_reference, like_first, image=floats("B C H W"))
def dilate(image: Tensor) -> Tensor:
    """Return the greatest of each pixel's 3 x 3. On a CPU, `max_pool2d` is far slower."""
    return torch.ops.torchsal.dilate(image)


@operator(blur_reference, like_first, backward=_blur_backward, image=floats("B C H W"), reach=Limit(1))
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
