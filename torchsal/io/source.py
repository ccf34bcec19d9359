"""What video files and folders of frames have in common."""

from collections.abc import Generator
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple, Protocol

from torch import Tensor

from torchsal.io.errors import FileError

MAX_PIXELS = 8192 * 8192
MAX_SIDE = 16384
SIZE_LIMIT = f"the limit is {MAX_PIXELS:,} pixels (8192x8192) and {MAX_SIDE} on a side"


class Stamp(NamedTuple):
    """A frame's name in results, and when and for how long it is shown, in seconds."""

    name: str
    time: Fraction
    duration: Fraction


class Source(Protocol):
    """A clip that can be read any number of times.

    Attributes:
        path: the video file or the folder.
        files: the files that it reads.
        size: the displayed height and width.
        first: the index, in the whole clip, of the first frame that it gives.
        count: how many frames to expect. A video can hold packets that decode to no frame.
        rate: the usual number of frames a second.
    """

    path: Path
    files: list[Path]
    size: tuple[int, int]
    first: int
    count: int
    rate: Fraction

    def frames(self) -> Generator[tuple[Stamp, Tensor], None, None]:
        """Yield each frame's stamp and its `(3, H, W)` uint8 RGB pixels, as a player shows them."""


def check_size(path: Path, height: int, width: int) -> None:
    """Refuse a frame past the size limit."""
    if height * width > MAX_PIXELS or max(height, width) > MAX_SIDE:
        raise FileError(f"{path}: a frame of {width}x{height} is too large; {SIZE_LIMIT}")


def describe_size(size: tuple[int, ...]) -> str:
    """Return a height and width the way that people write them: `WxH`."""
    return f"{size[1]}x{size[0]}"
