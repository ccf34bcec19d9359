"""The span of a clip that is to be read."""

from fractions import Fraction
from pathlib import Path
from typing import NamedTuple

from torchsal.errors import is_number
from torchsal.io.errors import FileError


class Part(NamedTuple):
    """The frames from `start` up to `end`, in seconds as a player counts them. `None` leaves that side open."""

    start: float | None = None
    end: float | None = None

    def check(self) -> None:
        """Raise a `ValueError` unless the bounds are seconds from 0, in order."""
        if not all(bound is None or is_number(bound, 0) for bound in self):
            raise ValueError(f"expected start and end in seconds from 0, got {self.start!r} and {self.end!r}")
        if self.end is not None and self.end <= (self.start or 0):
            raise ValueError(f"expected an end after the start of {self.start or 0:g} s, got {self.end:g} s")

    def bounds(self) -> tuple[Fraction, Fraction]:
        """Return both as fractions, a microsecond early, so that a time copied from a table means its own frame."""
        start, end = Fraction(float(self.start or 0)), Fraction(10**12 if self.end is None else float(self.end))
        return max(start - Fraction(1, 10**6), Fraction(0)), end - Fraction(1, 10**6)

    def no_frames_error(self, path: Path, length: Fraction) -> FileError:
        """Return the error for a clip, `length` seconds long, that has no frame in this part."""
        span = f"from {self.start or 0:g} s " + ("on" if self.end is None else f"to {self.end:g} s")
        return FileError(f"{path}: has no frame {span}; it is about {float(length):.2f} s long")
