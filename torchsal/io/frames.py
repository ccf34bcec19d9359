"""A frame as a source gives it: its stamp, and its pixels before they are converted to RGB."""

from collections.abc import Callable
from datetime import datetime
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from torchsal.io.damage import Glitch

if TYPE_CHECKING:  # Images need no PyAV.
    from torchsal.io.colour.display import PlanarFormat


class Stamp(NamedTuple):
    """A frame's name in results, and when and for how long it is shown, in seconds."""

    name: str
    time: Fraction
    duration: Fraction

    @property
    def clock(self) -> datetime | None:
        """When the frame arrived, if its source is live."""
        return None


class LiveStamp(Stamp):
    """The `Stamp` of a live source's frame.

    Attributes:
        arrival: the local time at which the frame arrived.
        gaps_before: how many times frames were lost before it. Skipped frames do not count.
    """

    arrival: datetime
    gaps_before = 0

    @property
    def clock(self) -> datetime:
        return self.arrival


class Pixels(Protocol):
    """A frame that is not yet converted to RGB. Any thread may do that."""

    def write_rgb(self, image: np.ndarray) -> None:
        """Fill a `(3, H, W)` uint8 `image` with what a player shows."""

    def planar_format(self) -> "PlanarFormat | None":
        """Return a smaller form than RGB that a device can convert, if it has one."""


class ImagePixels:
    """The `Pixels` of an image. `read` returns them as `(3, H, W)` RGB, and is called when they are first needed."""

    def __init__(self, read: Callable[[], np.ndarray]) -> None:
        self.read = read
        self.image: np.ndarray | None = None

    def write_rgb(self, image: np.ndarray) -> None:
        if self.image is None:
            self.image = self.read()
        image[:] = self.image

    def planar_format(self) -> None:
        return None


class StoredFrame(NamedTuple):
    """A frame as its source holds it, and what is wrong with it, if anything."""

    stamp: Stamp
    pixels: Pixels
    glitch: Glitch | None = None
