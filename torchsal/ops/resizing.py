"""Antialiased resizing that reads bytes directly, so that no full-size float copy of a frame is made."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .dispatch import operator
from .signature import Limit, pixels


def resize_reference(image: Tensor, height: int, width: int) -> Tensor:
    if image.dtype == torch.uint8:
        image = image.to(torch.float32) / 255
    return F.interpolate(image.contiguous(), [height, width], mode="bilinear", antialias=True)


def _fake(image: Tensor, height: int, width: int) -> Tensor:
    dtype = torch.float32 if image.dtype == torch.uint8 else image.dtype
    return image.new_empty(*image.shape[:2], height, width, dtype=dtype)


@operator(resize_reference, _fake, image=pixels("B C H W"), height=Limit(1), width=Limit(1), H=Limit(1), W=Limit(1))
def resize(image: Tensor, height: int, width: int) -> Tensor:
    """`(B, C, H, W)` to `(B, C, height, width)` with a triangle filter. uint8 becomes float32 in [0, 1]."""
    return torch.ops.torchsal.resize(image, height, width)
