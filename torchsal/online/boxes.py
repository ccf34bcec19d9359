"""Functions of one box, `x1, y1, x2, y2`, that never read it back. All zeros stand for no object."""

import torch
from torch import Tensor

from ..ops import region_bounds
from ..vision.letterbox import CropRect


def box_mask(box: Tensor, like: Tensor) -> Tensor:
    """Return which pixels of an `(H, W)` map `like` lie in `box`."""
    xs = torch.arange(0.5, like.shape[1], device=box.device)
    ys = torch.arange(0.5, like.shape[0], device=box.device)[:, None]
    return (xs.clamp(box[0], box[2]) == xs) & (ys.clamp(box[1], box[3]) == ys)


def tighten_box(box: Tensor, mask: Tensor, margin: float = 0.15) -> Tensor:
    """Return the bounds of the `(H, W)` mask's pixels in `box`, or within `margin` of its size around it."""
    near = mask & box_mask(torch.lerp(box, box.roll(2), -margin), mask)
    first, last = region_bounds(near[None].int(), 2)[0, 1].chunk(2)
    return (torch.cat([first, last + 1]) * (last[0] >= 0)).to(box.dtype)


def box_to_frame(box: Tensor, grid: Tensor, rect: CropRect) -> Tensor:
    """Bring a box from the pixels of `grid`, which shows `rect`, to those of the frame."""
    top, bottom, left, right = rect
    x, y = box[0::2] * ((right - left) / grid.shape[-1]), box[1::2] * ((bottom - top) / grid.shape[-2])
    if top == 0 and left == 0:
        return torch.stack([x, y], 1).flatten()
    return torch.stack([x + left, y + top], 1).flatten() * box.any()
