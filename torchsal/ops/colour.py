"""The colour space that flow and superpixels work in."""

import torch
from torch import Tensor

from .dispatch import like_first, operator
from .signature import floats


def check_rgb(name: str, frames: Tensor) -> None:
    """Raise unless `frames` is `(B, 3, H, W)` floats."""
    if not isinstance(frames, Tensor):
        raise ValueError(f"expected {name} as a torch.Tensor")
    if frames.dim() != 4 or frames.shape[1] != 3 or frames.dtype not in [torch.float32, torch.float64]:
        raise ValueError(
            f"expected {name} as RGB floats in [0, 1] of shape (B, 3, H, W), got {frames.dtype} of {list(frames.shape)}"
        )


def opponent_reference(rgb: Tensor) -> Tensor:
    red, green, blue = rgb.split(1, 1)
    grey = (0.299 * red).add(green, alpha=0.587).add(blue, alpha=0.114)  # BT.601.
    return torch.cat([grey, red - green, grey - blue], 1).contiguous()


@operator(opponent_reference, like_first, rgb=floats("B 3 H W"))
def opponent(rgb: Tensor) -> Tensor:
    """Turn `(B, 3, H, W)` RGB into brightness, red against green, and yellow against blue.

    It is a cheap linear stand-in for Lab / 100.
    """
    return torch.ops.torchsal.opponent(rgb)
