"""One reading of a source: frame by frame for any program, or in batches for a stream."""

import math
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from fractions import Fraction

from torch import Tensor

from torchsal.io.frames import Pixels, Stamp, StoredFrame
from torchsal.io.source import Source


class FrameReader(Iterator[Tensor]):
    """Yields a source's `(3, H, W)` uint8 RGB frames. `stream` takes them as they are stored instead.

    Args:
        on_read: called with the stamps of the frames, as they are read. It is the first of the `listeners`.
        needs_idle_pixels: whether a stream must give back the pixels of the frames in which nothing happens.
    """

    def __init__(
        self, source: Source, on_read: Callable[[list[Stamp]], object] | None = None, needs_idle_pixels: bool = True
    ) -> None:
        self.needs_idle_pixels = needs_idle_pixels
        self.source, self.listeners, self.frames_read = source, [on_read] if on_read else [], 0
        self._frames = source.stored_frames()

    def _record_read(self, frames: list[StoredFrame]) -> list[StoredFrame]:
        self.frames_read += len(frames)
        for listener in self.listeners:
            listener([frame.stamp for frame in frames])
        return frames

    def batches(self, length: int) -> Generator[list[StoredFrame], None, None]:
        """Yield the frames that are left, up to `length` at a time. A live source may yield empty batches."""
        with closing(self.source.batch_frames(self._frames, length)) as batches:
            yield from map(self._record_read, batches)

    def __next__(self) -> Tensor:
        return self.source.to_rgb(self._record_read([next(self._frames)])[0].pixels)

    def close(self) -> None:
        self._frames.close()
        self.source.close()


def lag_in_frames(seconds: float, rate: Fraction) -> int:
    """Return how many frames a stream may wait for, if its results are to be at most `seconds` late."""
    return max(math.floor(seconds * rate + 1e-6), 1)


class GlitchConcealer:
    """Chooses what a model sees of each frame in turn, so that a glitch becomes neither an object nor a cut.

    A frame in which damage comes or goes is replaced by the frame before it.

    Attributes:
        seams: the numbers of the frames at which lasting damage starts or ends, or that follow a loss. Between two
            seams a smear does not change, so a model takes it for background.
    """

    def __init__(self) -> None:
        self.seams: set[int] = set()
        self.last_pixels: Pixels | None = None
        self.count, self.was_patched = 0, False

    def __call__(self, frame: StoredFrame) -> Pixels:
        if frame.glitch != "unsteady" or self.last_pixels is None:
            if frame.glitch == "resumed" or (frame.glitch == "patched") != self.was_patched:
                self.seams.add(self.count)
            self.last_pixels, self.was_patched = frame.pixels, frame.glitch == "patched"
        self.count += 1
        return self.last_pixels
