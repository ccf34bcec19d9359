"""What video files and folders of frames have in common."""

from collections.abc import Generator
from fractions import Fraction
from pathlib import Path
from typing import NamedTuple, Protocol

from torch import Tensor

from torchsal.errors import is_number
from torchsal.io.damage import Damage, Glitch
from torchsal.io.errors import FileError

MAX_PIXELS = 8192 * 8192
MAX_SIDE = 16384
SIZE_LIMIT = f"the limit is {MAX_PIXELS:,} pixels (8192x8192) and {MAX_SIDE} on a side"


class Stamp(NamedTuple):
    """A frame's name in results, and when and for how long it is shown, in seconds."""

    name: str
    time: Fraction
    duration: Fraction


class Part(NamedTuple):
    """The frames from `start` up to `end`, in seconds as a player counts them. `None` leaves that side open."""

    start: float | None = None
    end: float | None = None

    def check(self) -> None:
        if not all(bound is None or is_number(bound, 0) for bound in self):
            raise ValueError(f"expected start and end in seconds from 0, got {self.start!r} and {self.end!r}")
        if self.end is not None and self.end <= (self.start or 0):
            raise ValueError(f"expected an end after the start of {self.start or 0:g} s, got {self.end:g} s")

    def bounds(self) -> tuple[Fraction, Fraction]:
        """Return both as fractions, a microsecond early, so that a time copied from a table means its own frame."""
        start, end = Fraction(float(self.start or 0)), Fraction(10**12 if self.end is None else float(self.end))
        return max(start - Fraction(1, 10**6), Fraction(0)), end - Fraction(1, 10**6)

    def empty(self, path: Path, length: Fraction) -> FileError:
        span = f"from {self.start or 0:g} s " + ("on" if self.end is None else f"to {self.end:g} s")
        return FileError(f"{path}: has no frame {span}; it is about {float(length):.2f} s long")


WHOLE = Part()


class Source(Protocol):
    """A clip that can be read any number of times.

    Attributes:
        path: the video file or the folder.
        files: the files that it reads.
        size: the displayed height and width.
        count: how many frames to expect. A video can hold packets that decode to no frame.
        rate: the usual number of frames a second.
        part: the seconds that it gives.
        damage: where frames are lost or patched, once it has been read to the end.
        glitches: what is wrong with the frames that have been read, by name.
    """

    path: Path
    files: list[Path]
    size: tuple[int, int]
    count: int
    rate: Fraction
    part: Part
    damage: list[Damage]
    glitches: dict[str, Glitch]

    def frames(self, every: int = 1) -> Generator[tuple[Stamp, Tensor], None, None]:
        """Yield each frame's stamp and its `(3, H, W)` uint8 RGB pixels, as a player shows them.

        Only one frame in `every`, and the last, need have its own pixels. The others may repeat the one before.
        """

    def number(self, stamp: Stamp) -> int:
        """Return a frame's index in the whole clip."""


def check_size(path: Path, height: int, width: int) -> None:
    """Refuse a frame past the size limit."""
    if height * width > MAX_PIXELS or max(height, width) > MAX_SIDE:
        raise FileError(f"{path}: a frame of {width}x{height} is too large; {SIZE_LIMIT}")


def describe_size(size: tuple[int, ...]) -> str:
    """Return a height and width the way that people write them: `WxH`."""
    return f"{size[1]}x{size[0]}"
