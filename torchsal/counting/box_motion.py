"""Tells which objects move from their boxes alone, where there are no frames to compare."""

import torch
from torch import Tensor

SECONDS = 0.5  # A box is compared with itself this many seconds earlier and later.
LEAST_PIXELS = 2.0  # To travel, a box's corners must shift by more than this many pixels.
LEAST_SHARE = 0.03  # To travel, a box's corners must shift by more than this share of its longer side.
SLOW_SECONDS = 4.0  # A creeping box may take this many seconds to travel.
CREEP_PIXELS = 0.5  # A box creeps while it shifts by more than this many pixels in `SECONDS`.


def _shifts_around(boxes: Tensor, shown: Tensor, reach: int, threshold: Tensor | float) -> Tensor:
    """Return `(T, K)` bool: which boxes shift by over `threshold` in the `reach` frames before, and after."""
    length, corners = len(boxes), boxes.unflatten(2, (2, 2))
    frames = torch.arange(length, device=boxes.device)[:, None].expand_as(shown)
    # The nearest frame that shows the object, at or after each frame, and at or before it.
    following = frames.where(shown, length - 1).flip(0).cummin(0).values.flip(0)
    preceding = frames.where(shown, 0).cummax(0).values
    earlier = following.gather(0, (frames - reach).clamp(min=0))
    later = preceding.gather(0, (frames + reach).clamp(max=length - 1))

    def shifts(other: Tensor) -> Tensor:
        return (corners - corners.take_along_dim(other[..., None, None], 0)).norm(dim=3).mean(2) > threshold

    before, after = shifts(earlier), shifts(later)
    is_new, is_ending = frames - earlier < reach, later - frames < reach  # One side is too short to tell.
    return shown & (before | is_new) & (after | is_ending) & (before | after)


def moving_boxes(boxes: Tensor, shown: Tensor, fps: float) -> Tensor:
    """Return `(T, K)` bool: which of the `(T, K, 4)` `boxes` travel, grow or shrink. `shown` says which are there.

    A box must move both before a frame and after it, so that a span of motion does not spread into still frames.
    """
    threshold = (LEAST_SHARE * (boxes[..., 2:] - boxes[..., :2]).amax(2)).clamp(min=LEAST_PIXELS)
    reach, slow_reach = (max(round(seconds * fps), 1) for seconds in (SECONDS, SLOW_SECONDS))
    creeps = _shifts_around(boxes, shown, reach, CREEP_PIXELS) & _shifts_around(boxes, shown, slow_reach, threshold)
    return _shifts_around(boxes, shown, reach, threshold) | creeps
