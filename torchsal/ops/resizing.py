"""Antialiased resizing that reads bytes directly, so that no full-size float copy of a frame is made."""

from collections.abc import Sequence
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from .dispatch import operator, pulled_back
from .signature import Limit, floats, pixels


def resize_reference(image: Tensor, height: int, width: int) -> Tensor:
    if image.dtype == torch.uint8:
        image = image.to(torch.float32) / 255
    return F.interpolate(image.contiguous(), [height, width], mode="bilinear", antialias=True)


def _fake(image: Tensor, height: int, width: int) -> Tensor:
    dtype = torch.float32 if image.dtype == torch.uint8 else image.dtype
    return image.new_empty(*image.shape[:2], height, width, dtype=dtype)


def resize_backward_reference(image: Tensor, height: int, width: int) -> Tensor:
    forward = partial(resize_reference, height=image.shape[2], width=image.shape[3])
    return pulled_back(forward, image, image.new_zeros(*image.shape[:2], height, width))[0]


@operator(resize_backward_reference, _fake, image=floats("B C H W"))
def resize_backward(image: Tensor, height: int, width: int) -> Tensor:
    """Take the gradient of `resize`'s output back to its input, of `height` and `width`."""
    return torch.ops.torchsal.resize_backward(image, height, width)


def _backward(needed: Sequence[bool], image: Tensor, height: int, width: int, gradient: Tensor) -> list[Tensor]:
    return [resize_backward(gradient, *image.shape[2:])]


@operator(
    resize_reference,
    _fake,
    backward=_backward,
    image=pixels("B C H W"),
    height=Limit(1),
    width=Limit(1),
    H=Limit(1),
    W=Limit(1),
)
def resize(image: Tensor, height: int, width: int) -> Tensor:
    """`(B, C, H, W)` to `(B, C, height, width)` with a triangle filter. uint8 becomes float32 in [0, 1]."""
    return torch.ops.torchsal.resize(image, height, width)
