"""One reading of a source: frame by frame for any program, or in batches for a stream."""

import math
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from fractions import Fraction
from itertools import islice
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor

from torchsal.io.source import Packing, Pixels, Source, Stamp, StoredFrame
from torchsal.io.threads import prefetch, shares, usable_cores
from torchsal.runtime.transfer import staging, upload

T = TypeVar("T")


class FrameReader(Iterator[Tensor]):
    """Yields a source's `(3, H, W)` uint8 RGB frames. `stream` takes them as they are stored instead.

    Args:
        source: what to read.
        on_read: called with the stamps of the frames that are given.
        shows_blanks: whether a stream must give back the pixels of the frames in which nothing happens.

    Attributes:
        taken: how many frames have been read.
        listeners: `on_read`, and any others that are called as it is.
    """

    def __init__(
        self, source: Source, on_read: Callable[[list[Stamp]], object] | None = None, shows_blanks: bool = True
    ) -> None:
        self.shows_blanks = shows_blanks
        self.source, self.listeners, self.taken = source, [on_read] if on_read else [], 0
        self._frames = source.stored()

    def _noted(self, frames: list[StoredFrame]) -> list[StoredFrame]:
        self.taken += len(frames)
        for listener in self.listeners:
            listener([frame.stamp for frame in frames])
        return frames

    def batches(self, length: int) -> Generator[list[StoredFrame], None, None]:
        """Yield the frames that are left, `length` at a time. See also `LiveSource.batches`."""
        live = getattr(self.source, "batches", None)
        with closing(live(length) if live else batched_ahead(self._frames, length)) as batches:
            yield from map(self._noted, batches)

    def __next__(self) -> Tensor:
        return self.source.rgb(self._noted([next(self._frames)])[0].pixels)

    def close(self) -> None:
        self._frames.close()
        self.source.close()


def lag_in_frames(seconds: float, rate: Fraction) -> int:
    """Return how many frames a stream may wait for, if its results are to be at most `seconds` late."""
    return max(math.floor(seconds * rate + 1e-6), 1)


class GlitchConcealer:
    """Chooses what a model sees of each frame in turn, so that a glitch becomes neither an object nor a cut.

    The last frame stands in for one in which damage comes or goes.

    Attributes:
        seams: the numbers of the frames at which lasting damage starts or ends, or that follow a loss. Between two
            seams a smear is a part of the scenery.
    """

    def __init__(self) -> None:
        self.seams: set[int] = set()
        self.last: Pixels | None = None
        self.count, self.was_patched = 0, False

    def __call__(self, frame: StoredFrame) -> Pixels:
        if frame.glitch != "unsteady" or self.last is None:
            if frame.glitch == "resumed" or (frame.glitch == "patched") != self.was_patched:
                self.seams.add(self.count)
            self.last, self.was_patched = frame.pixels, frame.glitch == "patched"
        self.count += 1
        return self.last


class _Rgb(NamedTuple):
    """The `Packing` of frames that the host converts."""

    shape: tuple[int, ...]

    def write(self, pixels: Pixels, row: np.ndarray) -> None:
        pixels.write_rgb(row)

    def unpack(self, packed: Tensor) -> Tensor:
        return packed


def batched_ahead(frames: Iterator[T], length: int, least: int = 8) -> Generator[list[T], None, None]:
    """Yield `length` frames at a time, while a thread decodes two batches ahead, and at `least` so many frames."""
    return prefetch(iter(lambda: list(islice(frames, length)), []), max(2, least // length))


class FrameUploader:
    """Brings frames of `size` to `device` as `(n, 3, H, W)` RGB. Close it afterwards.

    A GPU gets their YUV planes where it can convert those. On a CPU, FFmpeg is quicker at that than torch.
    """

    def __init__(self, size: tuple[int, int], device: torch.device) -> None:
        self.size, self.device, self.planar = size, device, device.type != "cpu"
        self.cores = usable_cores()
        self.threads = ThreadPoolExecutor(self.cores)
        self.close = self.threads.shutdown

    def packing(self, frames: Sequence[Pixels]) -> Packing:
        """Return the frames' planar form, if that is wanted and they share one, or else RGB."""
        forms = {frame.planar() for frame in frames} if self.planar else set()
        return (forms.pop() if len(forms) == 1 else None) or _Rgb((3, *self.size))

    def pack(self, frames: Sequence[Pixels], packing: Packing) -> Tensor:
        """Return the frames as they are sent, on the host."""
        first = {frame: place for place, frame in reversed(list(enumerate(frames)))}
        packed = staging([len(frames), *packing.shape], torch.uint8, self.device)

        def write(share: slice) -> None:
            for place, row in enumerate(packed[share].numpy(), share.start):
                if first[frames[place]] == place:  # FFmpeg lets only one thread at a time convert a frame.
                    packing.write(frames[place], row)

        list(self.threads.map(write, shares(len(frames), self.cores)))
        for place, frame in enumerate(frames):
            if first[frame] != place:
                packed[place] = packed[first[frame]]
        return packed

    def previews(self, frames: Sequence[Pixels], size: Sequence[int]) -> Tensor:
        """Return the frames of a source that `has_previews` at a smaller `size`."""
        return upload(self.pack(frames, _Rgb((3, *size))), self.device)

    def __call__(self, frames: Sequence[Pixels]) -> Tensor:
        packing = self.packing(frames)
        return packing.unpack(upload(self.pack(frames, packing), self.device))
