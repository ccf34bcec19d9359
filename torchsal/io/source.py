"""What video files and folders of frames have in common."""

import copy
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from datetime import datetime
from fractions import Fraction
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from torchsal.errors import is_number
from torchsal.io.damage import Damage, DamageWarning, Glitch, MissedFootage, describe_damage
from torchsal.io.errors import FileError

if TYPE_CHECKING:
    from torchsal.io.live.pacing import Pacer

T = TypeVar("T")

MAX_PIXELS = 8192 * 8192
MAX_SIDE = 16384
SIZE_LIMIT = f"the limit is {MAX_PIXELS:,} pixels (8192x8192) and {MAX_SIDE} on a side"


class Stamp(NamedTuple):
    """A frame's name in results, and when and for how long it is shown, in seconds."""

    name: str
    time: Fraction
    duration: Fraction

    @property
    def clock(self) -> datetime | None:
        """When the frame arrived, if its source is live."""
        return getattr(self, "arrival", None)


class LiveStamp(Stamp):
    """A `Stamp` with a `clock`. `gaps_before` is how often frames were lost before it, and not only skipped."""

    arrival: datetime
    gaps_before = 0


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


class Packing(Protocol):
    """A form in which frames travel to a device: each as uint8 of this `shape`."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def write(self, pixels: Any, row: np.ndarray) -> None:
        """Put one frame's `Pixels` in that form."""

    def unpack(self, packed: Tensor) -> Tensor:
        """Return `(n, 3, H, W)` RGB for `n` such rows, on their device."""


class Pixels(Protocol):
    """A frame that is not yet converted to RGB. Any thread may do that."""

    def write_rgb(self, image: np.ndarray) -> None:
        """Fill a `(3, H, W)` uint8 `image` with what a player shows."""

    def planar(self) -> Packing | None:
        """Return a smaller form than RGB that a device can convert, if it has one."""


class ImagePixels:
    """The `Pixels` that `read` returns. It is called when they are first needed."""

    def __init__(self, read: Callable[[], np.ndarray]) -> None:
        self.read = read
        self.image: np.ndarray | None = None

    def write_rgb(self, image: np.ndarray) -> None:
        if self.image is None:
            self.image = self.read()
        image[:] = self.image

    def planar(self) -> None:
        return None


class StoredFrame(NamedTuple):
    """A frame as its source holds it, and what is wrong with it, if anything."""

    stamp: Stamp
    pixels: Pixels
    glitch: Glitch | None = None


class Source(ABC):
    """A clip. Unless it is live, it can be read any number of times.

    Attributes:
        path: the video file or the folder.
        files: the files that it reads.
        size: the displayed height and width.
        count: how many frames to expect. A video can hold packets that decode to no frame.
        rate: the usual number of frames a second.
        part: the seconds that it gives.
        damage: where frames are lost or patched, once it has been read to the end.
        pacer: what keeps its reader within the lag, if it is live.
        has_previews: whether its `Pixels` also fill a smaller image, for less than a whole one costs.
        has_true_times: whether it is live, and its times come from the sender or the clock and not from a rate.
    """

    path: Path
    files: list[Path]
    size: tuple[int, int]
    count: int
    rate: Fraction
    part: Part
    damage: list[Damage]
    pacer: "Pacer | None" = None
    has_previews = False
    has_true_times = False
    _warns = True

    @property
    def live(self) -> bool:
        """Whether its frames come as they happen, and can be read only once."""
        return self.pacer is not None

    @abstractmethod
    def stored(self) -> Generator[StoredFrame, None, None]:
        """Yield each frame."""

    def _select(self, part: Part) -> None:
        """Give this `part` from now on. A `FileError` says that it has no frame."""
        raise NotImplementedError

    def other_part(self, part: Part) -> Self:
        """Return another `part` of the same clip, which is not live. It warns of no damage."""
        other = copy.copy(self)
        other.damage, other._warns = [], False
        other._select(part)
        return other

    def _report(self, damage: list[Damage]) -> None:
        """Keep what a whole reading has found, and warn of it once."""
        if damage and not self.damage:
            self.damage = damage
            if self._warns:
                warnings.warn(describe_damage(self.path, damage), DamageWarning, stacklevel=3)

    def damage_so_far(self) -> list[Damage]:
        """Return a copy of `damage`, with any loss that is still going on."""
        return list(self.damage)

    def missed(self) -> MissedFootage:
        return MissedFootage.of(0, self.damage)

    def number(self, stamp: Stamp) -> int:
        """Return a frame's index in the whole clip."""
        return int(stamp.name)

    def glimpses(self, stride: int) -> Generator[tuple[int, Pixels], None, None]:
        """Yield a few clean frames from all through the part, for far less than it costs to read them all.

        Each comes with about its place among `stored`. They are `stride` apart or more, and one is near the end.
        """
        yield from ((place, frame.pixels) for place, frame in thinned(self.stored(), stride))

    def close(self) -> None:  # noqa: B027
        """Stop receiving, if it is live."""

    def rgb(self, pixels: Pixels) -> Tensor:
        """Return a frame as `(3, H, W)` uint8 RGB."""
        pixels.write_rgb(image := np.empty((3, *self.size), np.uint8))
        return torch.from_numpy(image)

    def frames(self, every: int = 1) -> Generator[tuple[Stamp, Tensor], None, None]:
        """Yield each frame's stamp and its `(3, H, W)` uint8 RGB pixels, as a player shows them.

        Only one frame in `every` has its own pixels. The others repeat the one before.
        """
        with closing(self.stored()) as frames:
            for index, frame in enumerate(frames):
                if index % every == 0:
                    image = self.rgb(frame.pixels)
                yield frame.stamp, image


def thinned(items: Iterable[T], stride: int) -> Iterator[tuple[int, T]]:
    """Yield one item in `stride`, and the last, each after its index."""
    last = None
    for last in enumerate(items):
        if last[0] % stride == 0:
            yield last
    if last is not None and last[0] % stride:
        yield last


def check_size(path: Path, height: int, width: int) -> None:
    """Refuse a frame past the size limit."""
    if height * width > MAX_PIXELS or max(height, width) > MAX_SIDE:
        raise FileError(f"{path}: a frame of {width}x{height} is too large; {SIZE_LIMIT}")


def describe_size(size: tuple[int, ...]) -> str:
    """Return a height and width the way that people write them: `WxH`."""
    return f"{size[1]}x{size[0]}"
