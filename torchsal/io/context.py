"""Reads the frames before and after a source's part. They are only context, so an unreadable one is no error."""

from collections.abc import Generator
from contextlib import closing, suppress
from itertools import takewhile

from torch import Tensor

from torchsal.io.errors import FileError
from torchsal.io.frames import Pixels, StoredFrame
from torchsal.io.part import Part
from torchsal.io.source import Source

READ_ERRORS = FileError, OSError


def _is_readable(source: Source, frame: StoredFrame) -> bool:
    """An image file is read, and may fail, only when its pixels are needed."""
    with suppress(*READ_ERRORS):
        source.to_rgb(frame.pixels)
        return True
    return False


def frames_before(source: Source, count: int) -> list[Pixels]:
    """Return about `count` frames that lead up to the part, or those of them that follow the last damage."""
    frames: list[StoredFrame] = []
    if not source.live and (start := source.part.start):
        with suppress(*READ_ERRORS):
            frames = list(source.select_part(Part(max(start - float(count / source.rate), 0), start)).stored_frames())
    clean = takewhile(lambda frame: not frame.glitch and _is_readable(source, frame), reversed(frames))
    return [frame.pixels for frame in clean][::-1]


def frames_after(source: Source) -> Generator[StoredFrame, None, None]:
    """Yield the frames that follow the part, up to the first that cannot be read."""
    if not source.live and source.part.end is not None:
        with suppress(*READ_ERRORS), closing(source.select_part(Part(source.part.end)).stored_frames()) as frames:
            yield from takewhile(lambda frame: _is_readable(source, frame), frames)


def sample_frames_ahead(source: Source, stride: int) -> Generator[tuple[int, Tensor], None, None]:
    """Yield `Source.sample_frames` as RGB, up to the clip's end or the first error, which reading the part reports."""
    rest_of_clip = source if source.live else source.select_part(Part(source.part.start))
    with suppress(*READ_ERRORS), closing(rest_of_clip.sample_frames(stride)) as samples:
        for index, pixels in samples:
            yield index, source.to_rgb(pixels)
