"""Tells which objects move from their boxes alone, where there are no frames to compare."""

import torch
from torch import Tensor

SECONDS = 0.5  # A box is compared with itself this much earlier and later.
LEAST_PIXELS, LEAST_SHARE = 2.0, 0.03  # It travels if its centre shifts by this much, and by this share of its size.


def moving_boxes(boxes: Tensor, shown: Tensor, fps: float) -> Tensor:
    """Return `(T, K)` bool: which of the `(T, K, 4)` `boxes` travel. `shown` says which are there.

    A box must travel both before a frame and after it, so that a span does not spread into the rest around it.
    """
    centres, sizes = (boxes[..., :2] + boxes[..., 2:]) / 2, (boxes[..., 2:] - boxes[..., :2]).amax(2)
    least = (LEAST_SHARE * sizes).clamp(min=LEAST_PIXELS)
    length, reach = len(boxes), max(round(SECONDS * fps), 1)
    steps = torch.arange(length, device=boxes.device)[:, None].expand_as(shown)
    # The nearest frame that shows the object, at or after each frame, and at or before it.
    following = steps.where(shown, length - 1).flip(0).cummin(0).values.flip(0)
    preceding = steps.where(shown, 0).cummax(0).values
    earlier = following.gather(0, (steps - reach).clamp(min=0))
    later = preceding.gather(0, (steps + reach).clamp(max=length - 1))

    def travels(other: Tensor) -> Tensor:
        return (centres - centres.gather(0, other[..., None].expand_as(centres))).norm(dim=2) >= least

    before, after = travels(earlier), travels(later)
    is_new, is_ending = steps - earlier < reach, later - steps < reach  # One side is too short to tell.
    return shown & (before | is_new) & (after | is_ending) & (before | after)
