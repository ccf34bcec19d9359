"""Finding and cropping the black bars around a video's picture."""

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


def _black_level(frames: Tensor, level: float = 0.1) -> float:
    """Return the brightness that a bar stays under, in the units of `frames`. It allows for noise and lifted blacks."""
    return level if frames.is_floating_point() else 255 * level


def _lit_span(is_lit: Tensor) -> Tensor:
    """Return `(B, 2)`: the first and one past the last of `(B, n)` lines that are lit, or all lines if none is."""
    flags = is_lit.to(torch.uint8)
    return torch.stack([flags.argmax(1), is_lit.shape[1] - flags.flip(1).argmax(1)], 1)


def _is_centred(span: Tensor, size: int) -> Tensor:
    """Return whether the bars on both sides of a `(B, 2)` span are about equal, and leave a quarter of the `size`."""
    return ((span.sum(1) - size).abs() <= 4 + size // 8) & (span.diff()[:, 0] >= max(size // 4, 8))


def _count_lit_edge(clips: Tensor, span: Tensor, ringing: int = 3) -> Tensor:
    """Return the `(B,)` mean number of lit pixels in the two rows that lie `ringing` pixels inside a span of rows."""
    rows = torch.stack([span[:, 0] + ringing, span[:, 1] - 1 - ringing], 1).clamp(0, clips.shape[3] - 1)
    index = rows[:, None, None, :, None].expand(-1, clips.shape[1], 3, -1, clips.shape[4])
    return (clips.gather(3, index).amax(2) > _black_level(clips)).sum([1, 2, 3]) / clips.shape[1]


def lit_lines(clips: Tensor) -> tuple[Tensor, Tensor]:
    """Return which `(B, H)` rows and `(B, W)` columns of `(B, T, 3, H, W)` clips are lit in any frame."""
    is_lit = clips.detach().amax(1).amax(1) > _black_level(clips)
    return is_lit.any(2), is_lit.any(1)


def crops_within(clips: Tensor, lit_rows: Tensor, lit_columns: Tensor, samples: int = 8) -> list[CropRect]:
    """Return the part without bars of each clip, given its `lit_lines`. It reads back once.

    A bar is dark in every frame, and the opposite side has one too. The picture is mostly lit along its edge, judging
    by `samples` frames. The last two tests tell a bar from the dark background around a bright object.
    """
    clips, height, width = clips.detach(), clips.shape[3], clips.shape[4]
    rows, columns = _lit_span(lit_rows), _lit_span(lit_columns)
    sampled = clips[:, :: (clips.shape[1] + samples - 1) // samples]
    # Each count covers two lines, so most of them are lit if it exceeds the length of one.
    row_count, column_count = _count_lit_edge(sampled, rows), _count_lit_edge(sampled.mT, columns)
    crops_rows, crops_columns = _is_centred(rows, height), _is_centred(columns, width)
    crops_both = crops_rows & crops_columns & (row_count > columns.diff()[:, 0]) & (column_count > rows.diff()[:, 0])
    crops_rows = (crops_rows & (row_count > width)) | crops_both
    crops_columns = (crops_columns & (column_count > height)) | crops_both
    edges = [rows[:, 0] * crops_rows, torch.where(crops_rows, rows[:, 1], height)]
    edges += [columns[:, 0] * crops_columns, torch.where(crops_columns, columns[:, 1], width)]
    rects: list[list[int]] = torch.stack(edges, 1).tolist()
    return [CropRect(rect[0], rect[1], rect[2], rect[3]) for rect in rects]


def find_crops(clips: Tensor) -> list[CropRect]:
    """Return the part without bars of each of `(B, T, 3, H, W)` clips. It reads back once, or twice if it may crop."""
    if can_read_back(clips):
        lit_rows, lit_columns = lit_lines(clips)
        if not bool(lit_rows.all() & lit_columns.all()):
            return crops_within(clips, lit_rows, lit_columns)
    return [full_frame(clips) for _ in range(clips.shape[0])]


def has_lit_border(frames: Tensor) -> bool:
    """Return whether each of `(T, 3, H, W)` frames is lit somewhere along each side, so that none has bars."""
    sides = frames[:, :, 0], frames[:, :, -1], frames[..., 0], frames[..., -1]
    return bool(torch.stack([side.amax([1, 2]) for side in sides]).amin() > _black_level(frames))


def is_lit_outside(frames: Tensor, rect: CropRect, ringing: int = 8) -> bool:
    """Return whether `(T, 3, H, W)` frames are clearly lit anywhere over `ringing` pixels outside `rect`."""
    if rect == full_frame(frames):
        return False
    brightest = frames.amax(0).amax(0)
    top, left = max(rect.top - ringing, 0), max(rect.left - ringing, 0)
    brightest[top : rect.bottom + ringing, left : rect.right + ringing] = 0
    return bool(brightest.max() > 2 * _black_level(frames))
