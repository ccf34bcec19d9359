"""Reads a clip whole or frame by frame."""

import os
from fractions import Fraction
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from torchsal.errors import check_rate
from torchsal.io.errors import FileError
from torchsal.io.files.image_sources import FolderSource, MultiPageSource
from torchsal.io.files.page_counts import count_pages
from torchsal.io.frame_size import describe_size
from torchsal.io.live.addresses import is_live, redact_address, refuse_mistyped
from torchsal.io.memory import available_memory
from torchsal.io.part import Part
from torchsal.io.reader import FrameReader
from torchsal.io.source import Source


def frame_rate(fps: float) -> Fraction:
    """Check `fps`, and return it as a fraction, such as 30000/1001."""
    check_rate(fps)
    return Fraction(float(fps)).limit_denominator(1001)


def refuse_live(path: str | os.PathLike[str], advice: str) -> None:
    """Raise if `path` is a live source."""
    if isinstance(path, str | os.PathLike) and is_live(path):
        name = redact_address(os.fspath(path))
        raise FileError(f"{name}: a pipe, a device or an address, not a video file; {advice}")


def open_source(
    path: str | os.PathLike[str],
    fps: float = 24,
    *,
    start: float | None = None,
    end: float | None = None,
    partial: bool = False,
) -> Source:
    """Open a video file, a multi-page image, a folder of frames, or a live source.

    Args:
        path: the file or the folder; or `"-"`, a FIFO, a camera device, or an rtsp:// or http(s):// address.
        fps: the frame rate of what has none of its own.
        start: the time in seconds from which frames are given.
        end: the time in seconds before which frames are given.
        partial: whether to read a file of which much is missing.

    Raises:
        FileError: it is not footage, or is empty, truncated or past the size limit.
        OSError: it is missing or may not be read.
        ValueError: an argument is of the wrong kind or out of range.
    """
    if not isinstance(path, str | os.PathLike):
        raise ValueError(f"expected the path of a video or a folder, got {type(path).__name__}")
    rate, part = frame_rate(fps), Part(start, end)
    part.check()
    if is_live(path):
        from torchsal.io.live.source import LiveSource

        return LiveSource(os.fspath(path), rate, part)
    refuse_mistyped(path)
    path = Path(path)
    if path.is_dir():
        return FolderSource(path, rate, part)
    if path.exists() and not path.is_file():
        raise FileError(f"{path}: a pipe or a device, not a video file")
    if path.stat().st_size == 0:
        raise FileError(f"{path}: the file is empty")
    if pages := count_pages(path):
        return MultiPageSource(path, pages, rate, part)
    from torchsal.io.files.video import VideoSource  # Images need no PyAV.

    return VideoSource(path, part, partial)


def iter_frames(
    path: str | os.PathLike[str], *, start: float | None = None, end: float | None = None, partial: bool = False
) -> FrameReader:
    """Yield a clip's `(3, H, W)` uint8 RGB frames one at a time, as a player shows them.

    It takes and raises what `open_source` does. After the last frame, a `DamageWarning` tells of any damage.
    Pass it to `stream` as it is: that then decodes on threads, samples later frames, and conceals damage.
    """
    return FrameReader(open_source(path, start=start, end=end, partial=partial))


def read_video(
    path: str | os.PathLike[str], *, start: float | None = None, end: float | None = None, partial: bool = False
) -> Tensor:
    """Return what `iter_frames` yields as `(T, 3, H, W)`. A clip that does not fit in memory is a `FileError`."""
    refuse_live(path, "read it with iter_frames")
    source = open_source(path, start=start, end=end, partial=partial)
    needed, free = source.count * 3 * source.size[0] * source.size[1], available_memory()
    if needed > free:
        raise FileError(
            f"{path}: {source.count:,} frames of {describe_size(source.size)} need {needed / 1e9:.1f} GB of memory "
            f"but {free / 1e9:.1f} GB is free; stream it with torchsal.stream(model, torchsal.iter_frames(path))"
        )
    video = np.empty((source.count, 3, *source.size), np.uint8)
    count = 0
    for count, frame in enumerate(source.stored_frames(), 1):
        if count > len(video):  # A packet can hold more than one frame.
            video.resize((2 * count, 3, *source.size), refcheck=False)
        frame.pixels.write_rgb(video[count - 1])
    return torch.from_numpy(video[:count])
