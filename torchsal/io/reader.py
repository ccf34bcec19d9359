"""One reading of a source: frame by frame for any program, or in batches for a stream."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor
from typing import NamedTuple

import numpy as np
from torch import Tensor

from torchsal.io.source import Packing, Pixels, Source, Stamp, StoredFrame
from torchsal.io.threads import shares, usable_cores


class FrameReader(Iterator[Tensor]):
    """Yields a source's `(3, H, W)` uint8 RGB frames. `stream` takes them as they are stored instead.

    Args:
        source: what to read.
        on_frame: called with each frame's stamp, on the thread that reads it.

    Attributes:
        taken: how many frames have been read.
    """

    def __init__(self, source: Source, on_frame: Callable[[Stamp], object] | None = None) -> None:
        self.source, self.on_frame, self.taken = source, on_frame, 0
        self._frames = source.stored()

    def stored(self) -> Iterator[StoredFrame]:
        """Yield the frames that are left."""
        for frame in self._frames:
            self.taken += 1
            if self.on_frame:
                self.on_frame(frame.stamp)
            yield frame

    def __next__(self) -> Tensor:
        return self.source.rgb(next(self.stored()).pixels)

    def close(self) -> None:
        self._frames.close()


def steadied(frames: Iterable[StoredFrame], on_seam: Callable[[int], object]) -> Iterator[Pixels]:
    """Yield what a model should see, so that a glitch becomes neither an object nor a cut.

    The last frame stands in for one in which damage comes or goes. `on_seam` gets the number of each frame at which
    lasting damage starts or ends, or that follows a loss. Between two seams a smear is a part of the scenery.
    """
    last, was_patched = None, False
    for number, (_, pixels, glitch) in enumerate(frames):
        if glitch != "unsteady" or last is None:
            if glitch == "resumed" or (glitch == "patched") != was_patched:
                on_seam(number)
            last, was_patched = pixels, glitch == "patched"
        yield last


class _Rgb(NamedTuple):
    """The `Packing` of frames that the host converts."""

    shape: tuple[int, ...]

    def write(self, pixels: Pixels, row: np.ndarray) -> None:
        pixels.write_rgb(row)

    def unpack(self, packed: Tensor) -> Tensor:
        return packed


def choose_packing(frames: Sequence[Pixels], size: tuple[int, int], planar: bool) -> Packing:
    """Return the frames' planar form, if that is wanted and they share one, or else RGB."""
    forms = {frame.planar() for frame in frames} if planar else set()
    return (forms.pop() if len(forms) == 1 else None) or _Rgb((3, *size))


def pack(frames: Sequence[Pixels], packing: Packing, packed: Tensor, threads: Executor) -> None:
    """Write each frame into its row of `packed`, which is on the host."""
    first = {frame: place for place, frame in reversed(list(enumerate(frames)))}

    def write(share: slice) -> None:
        for place, row in enumerate(packed[share].numpy(), share.start):
            if first[frames[place]] == place:  # FFmpeg lets only one thread at a time convert a frame.
                packing.write(frames[place], row)

    list(threads.map(write, shares(len(frames), usable_cores())))
    for place, frame in enumerate(frames):
        if first[frame] != place:
            packed[place] = packed[first[frame]]
