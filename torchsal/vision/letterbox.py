"""Black bars around the picture."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops.tracing import can_read_back


class CropRect(NamedTuple):
    """The rows and columns of a frame that are not bars. `bottom` and `right` are exclusive."""

    top: int
    bottom: int
    left: int
    right: int


def full_frame(frames: Tensor) -> CropRect:
    return CropRect(0, frames.shape[-2], 0, frames.shape[-1])


def crop(frames: Tensor, rect: CropRect) -> Tensor:
    """Return a view of the `rect` in `(..., H, W)` frames."""
    return frames[..., rect.top : rect.bottom, rect.left : rect.right]


def _darkness(frames: Tensor, level: float = 0.1) -> float:
    """Return the brightness that a bar stays under, in the units of `frames`. Noise and lifted blacks need `level`."""
    return level if frames.is_floating_point() else 255 * level


def _span(lit: Tensor) -> Tensor:
    """Return `(B, 2)`: the first and one past the last line that `(B, n)` `lit` marks; all lines if it marks none."""
    marks = lit.to(torch.uint8)
    return torch.stack([marks.argmax(1), lit.shape[1] - marks.flip(1).argmax(1)], 1)


def _is_plausible(span: Tensor, size: int, uneven: int = 8, slack: int = 4, narrowest: int = 4) -> Tensor:
    """Whether the two bars are within one `uneven`th of `size` and `slack` pixels, and leave one `narrowest`th."""
    return ((span.sum(1) - size).abs() <= slack + size // uneven) & (span.diff()[:, 0] >= max(size // narrowest, 8))


def _lit_along(frames: Tensor, span: Tensor, ringing: int = 3) -> Tensor:
    """Count the lit pixels in the two rows just inside `span`, past the `ringing`, in a mean one of the frames."""
    rows = torch.stack([span[:, 0] + ringing, span[:, 1] - 1 - ringing], 1).clamp(0, frames.shape[3] - 1)
    index = rows[:, None, None, :, None].expand(-1, frames.shape[1], 3, -1, frames.shape[4])
    return (frames.gather(3, index).amax(2) > _darkness(frames)).sum([1, 2, 3]) / frames.shape[1]


def find_crops(clips: Tensor, samples: int = 8) -> list[CropRect]:
    """Return the picture within each of `(B, T, 3, H, W)` clips. It reads back once, or twice if there may be bars.

    A bar is dark in every frame, has its like on the opposite side, and in `samples` frames meets a picture that is
    mostly lit along that edge. The last two tell it from the dark ground around a bright object.
    """
    if not can_read_back(clips):
        return [full_frame(clips) for _ in range(clips.shape[0])]
    clips, height, width = clips.detach(), clips.shape[3], clips.shape[4]
    ever = clips.amax(1).amax(1) > _darkness(clips)
    any_in_row, any_in_column = ever.any(2), ever.any(1)
    if bool(any_in_row.all() & any_in_column.all()):
        return [full_frame(clips) for _ in range(clips.shape[0])]
    rows, columns = _span(any_in_row), _span(any_in_column)
    some = clips[:, :: (clips.shape[1] + samples - 1) // samples]
    # These count two lines, so above one line's length is most.
    lit_rows, lit_columns = _lit_along(some, rows), _lit_along(some.mT, columns)
    by_rows, by_columns = _is_plausible(rows, height), _is_plausible(columns, width)
    all_round = by_rows & by_columns & (lit_rows > columns.diff()[:, 0]) & (lit_columns > rows.diff()[:, 0])
    by_rows, by_columns = (by_rows & (lit_rows > width)) | all_round, (by_columns & (lit_columns > height)) | all_round
    edges = [rows[:, 0] * by_rows, torch.where(by_rows, rows[:, 1], height)]
    edges += [columns[:, 0] * by_columns, torch.where(by_columns, columns[:, 1], width)]
    found: list[list[int]] = torch.stack(edges, 1).tolist()
    return [CropRect(sides[0], sides[1], sides[2], sides[3]) for sides in found]


def spills(frames: Tensor, rect: CropRect, ringing: int = 8) -> bool:
    """Whether `(T, 3, H, W)` frames are clearly lit outside `rect`, beyond the `ringing` at its edge."""
    if rect == full_frame(frames):
        return False
    light = frames.amax(0).amax(0)
    top, left = max(rect.top - ringing, 0), max(rect.left - ringing, 0)
    light[top : rect.bottom + ringing, left : rect.right + ringing] = 0
    return bool(light.max() > 2 * _darkness(frames))
