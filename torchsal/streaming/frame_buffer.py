"""Brings a stream's frames to the device in batches, and again when their results are due."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Container, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import chain, islice
from typing import Any

import torch
from torch import Tensor

from ..io.context import frames_after, frames_before, sample_frames_ahead
from ..io.frames import Pixels
from ..io.memory import available_memory
from ..io.reader import FrameReader, GlitchConcealer, lag_in_frames
from ..io.source import subsample
from ..io.threads import prefetch_batches
from ..io.uploading import FrameUploader
from ..runtime.transfer import staging, upload
from ..vision.frames import check_tensor

LOOKAHEAD_STRIDE = 32  # `Lookahead` gets at most one frame in this many.
LEAD_IN = 48  # The frames before a part that are analysed with it.


def _check_frames(frames: Iterable[Tensor]) -> Iterator[Tensor]:
    first: tuple[list[int], torch.dtype] | None = None
    for frame in frames:
        check_tensor("frames", frame)
        if frame.dim() != 3 or frame.shape[0] != 3:
            raise ValueError(f"expected RGB frames of shape (3, H, W), got {list(frame.shape)}")
        shape, dtype = first = first or (list(frame.shape), frame.dtype)
        if list(frame.shape) != shape:
            raise ValueError(f"expected frames of one size, got {list(frame.shape)} after {shape}")
        if frame.is_floating_point() != dtype.is_floating_point:
            raise ValueError(f"expected frames of one type, got {frame.dtype} after {dtype}")
        yield frame


@torch.no_grad()
def _stack_next(frames: Iterator[Tensor], count: int, device: torch.device) -> Tensor | None:
    """Return up to `count` of the next frames on `device`. Each is copied at once: a camera may fill it again."""
    if (first := next(frames, None)) is None:
        return None
    shape = count, *first.shape
    rows = staging(shape, first.dtype, device) if first.is_cpu else first.new_empty(shape)
    filled = 0
    for row, frame in zip(rows.unbind(0), chain([first], frames), strict=False):
        row.copy_(frame)
        filled += 1
    return upload(rows[:filled], device)


def join_batches(batches: list[Tensor]) -> Tensor:
    return torch.cat(batches) if len(batches) > 1 else batches[0]


def slice_batches(batches: Iterable[Any], start: int, stop: int) -> list[Any]:
    """Return views of the frames from `start` to `stop`, counted through all `batches`."""
    parts, first = [], 0
    for batch in batches:
        if max(start, first) < min(stop, first + len(batch)):
            parts.append(batch[max(start - first, 0) : stop - first])
        first += len(batch)
    return parts


@dataclass(eq=False)
class FramesAtHome(Sequence[Tensor]):
    """A batch's frames on the device that they came from. They go back there only if someone looks."""

    batch: Tensor
    home: torch.device

    @cached_property
    def rows(self) -> tuple[Tensor, ...]:
        return self.batch.to(self.home).unbind(0)

    def __len__(self) -> int:
        return len(self.batch)

    def __getitem__(self, index: Any) -> Any:
        return self.rows[index]


class FrameBuffer(ABC):
    """One stream's frames. Each is given twice: by `batches` for analysis, and later by `take` for its result.

    Attributes:
        device: where they are given, as `(n, 3, H, W)`.
        home: the device that they came from.
        size: their height and width, or None if there is no frame.
        count: how many there are, if that is sure.
        rate: how many come in a second, if that is known.
        seams: as in `stream`. It knows of a frame's seam by the time that `batches` gives the frame.
        preview_size: while it is set, `batches` may give frames at this size, where that is quicker. See `peek`.
        previews_end: the number of the frame after the last that was given so.
        lead_in: how many frames `batches` gives before the first that gets a result. `seams`, `sample_ahead` and `peek`
            count them too.
        stop: the number of the first later frame that gets none. It is known by the time that `batches` gives that.
    """

    size: tuple[int, int] | None = None
    count: int | None = None
    rate: Fraction | None = None
    preview_size: Sequence[int] | None = None
    previews_end = 0
    lead_in = 0
    stop: int | None = None
    home = torch.device("cpu")

    def __init__(
        self,
        device: torch.device,
        replay: Iterable[Tensor] | None,
        scout: Iterable[Tensor] | None,
        seams: Container[int],
    ) -> None:
        self.device, self.scout, self.seams = device, scout, seams
        self.replay = None if replay is None else _check_frames(replay)
        self.held: deque[Any] = deque()
        self.taken_count = 0
        self.resources = ExitStack()

    @abstractmethod
    def batches(self, length: int, waiting: int) -> Iterator[Tensor]:
        """Yield `length` frames at a time. About `waiting` frames will wait at once for `take`.

        A live source may give fewer. With none, it asks for the results of the earlier frames that wait, and with
        none again, for those of all.
        """

    def take(self, count: int, blank: bool = False) -> Tensor:
        """Return the next frames whose results are due. `blank` says that nothing happens in them."""
        if self.replay is not None:
            if (frames := _stack_next(self.replay, count, self.device)) is None or len(frames) < count:
                raise ValueError("replay has fewer frames than the stream")
            return frames
        return self.join(self.release(count))

    def release(self, count: int) -> list[Any]:
        """Remove the first frames that are held, and return them in parts."""
        parts, self.taken_count = [], self.taken_count + count
        while count > 0:
            part = self.held.popleft()
            if len(part) > count:
                self.held.appendleft(part[count:])
            parts.append(part[:count])
            count -= len(part)
        return parts

    def join(self, parts: list[Any]) -> Tensor:
        return join_batches(parts)

    def peek(self, start: int, stop: int) -> Iterator[Tensor]:
        """Yield the frames of these numbers in batches, in the place of their previews. They have not been taken."""
        return (
            self.join([part]) for part in slice_batches(self.held, start - self.taken_count, stop - self.taken_count)
        )

    def sample_ahead(self) -> Iterator[tuple[int, Tensor]]:
        """Yield a few `(3, H, W)` frames from far ahead, on any device, each after its number."""
        samples = subsample(_check_frames(() if self.scout is None else self.scout), LOOKAHEAD_STRIDE)
        return ((self.lead_in + place, frame) for place, frame in samples)

    def settle_lag(self, lag: int | None) -> int | None:
        """Return the stream's lag in frames, given the one that was asked for. A live source always has one."""
        return lag

    def least_stride(self) -> int:
        """Return the stride that it takes just now to keep up with the frames."""
        return 1

    def close(self) -> None:
        self.resources.close()


class _TensorBuffer(FrameBuffer):
    """Takes any tensors. Those that are in memory are their own scout, and their own replay after a long wait."""

    LONG_WAIT = 256  # If more frames wait for their results, they are read again and not held.

    def __init__(self, frames: Iterable[Tensor], *others: Any) -> None:
        super().__init__(*others)
        self.in_memory = frames if isinstance(frames, Tensor | Sequence) else None
        self.frames = _check_frames(frames)
        if self.in_memory is not None:
            self.count, self.scout = len(self.in_memory), self.in_memory if self.scout is None else self.scout
        if (first := next(self.frames, None)) is not None:
            self.frames, self.home = chain([first], self.frames), first.device
            self.size = first.shape[1], first.shape[2]

    def batches(self, length: int, waiting: int) -> Iterator[Tensor]:
        if self.replay is None and self.in_memory is not None and waiting > self.LONG_WAIT:
            self.replay = _check_frames(self.in_memory)
        while (batch := _stack_next(self.frames, length, self.device)) is not None:
            if self.replay is None:
                self.held.append(batch)
            yield batch


@dataclass
class _Seams(Container[int]):
    """The seams that were `given`, and those `found` in the reading. Both count from the end of the `lead_in`."""

    given: Container[int]
    found: Container[int]
    lead_in: int

    def __contains__(self, number: Any) -> bool:
        return number - self.lead_in in self.found or number - self.lead_in in self.given


class _SourceBuffer(FrameBuffer):
    """Takes a source's frames as they are stored, from a thread that decodes ahead, and those around its part."""

    ON_DEVICE = 300_000_000  # The pixels that may wait as RGB on the device. More wait on the host, as decoded.
    MEMORY_SHARE = 0.25  # Frames that would take more of the host's free memory are decoded a second time.

    size: tuple[int, int]

    def __init__(self, reader: FrameReader, *others: Any) -> None:
        super().__init__(*others)
        self.reader, self.source, self.skipped = reader, reader.source, reader.frames_read
        self.concealer, self.before = GlitchConcealer(), [] if self.skipped else frames_before(self.source, LEAD_IN)
        self.lead_in, self.rate = len(self.before), self.source.rate
        self.size, self.seams = self.source.size, _Seams(self.seams, self.concealer.seams, self.lead_in)
        self.uploader = self.resources.enter_context(closing(FrameUploader(self.size, self.device)))
        self.second_decoding: Iterator[Pixels] | None = None

    def groups(self, length: int) -> Iterator[list[Pixels]]:
        """Yield what the model sees of the frames before the part, in it, and after it for as long as it asks."""
        while self.before:
            group, self.before = self.before[:length], self.before[length:]
            yield group
        for frames in self.resources.enter_context(closing(self.reader.batches(length))):
            yield list(map(self.concealer, frames))
        self.stop = self.lead_in + self.concealer.count
        if self.concealer.count:
            after = self.resources.enter_context(closing(frames_after(self.source)))
            for frames in self.resources.enter_context(closing(prefetch_batches(after, length))):
                yield list(map(self.concealer, frames))

    def batches(self, length: int, waiting: int) -> Iterator[Tensor]:
        pixels = self.size[0] * self.size[1] * (waiting + length)
        on_host = pixels > self.ON_DEVICE
        can_decode_twice = self.replay is None and not self.source.live
        if on_host and can_decode_twice and 3 * pixels > self.MEMORY_SHARE * available_memory():
            stored = self.resources.enter_context(closing(self.source.stored_frames()))
            self.second_decoding = map(GlitchConcealer(), islice(stored, self.skipped, None))
        holds = self.replay is None and self.second_decoding is None
        previews = holds and self.source.has_previews and not self.uploader.sends_yuv
        given = 0
        for frames in self.groups(length):
            if not frames:
                yield torch.empty(0, 3, *self.size, dtype=torch.uint8, device=self.device)
                continue
            small = self.preview_size if previews else None
            batch = self.uploader.previews(frames, small) if small else self.uploader(frames)
            given += len(frames)
            self.previews_end = given if small else self.previews_end
            if holds:
                self.held.append(frames if on_host or small else batch)
            del frames
            yield batch

    def settle_lag(self, lag: int | None) -> int | None:
        if (pacer := self.source.pacer) is None:
            return lag
        if lag is None:
            return lag_in_frames(pacer.lag, self.source.rate)
        if lag != lag_in_frames(pacer.lag, self.source.rate):
            pacer.lag = float(max(lag, 1) / self.source.rate)
        return lag

    def least_stride(self) -> int:
        return 1 if self.source.pacer is None else self.source.pacer.least_stride

    def join(self, parts: list[Any]) -> Tensor:
        if all(isinstance(part, list) for part in parts):
            return self.uploader(list(chain.from_iterable(parts)))
        return join_batches([self.uploader(part) if isinstance(part, list) else part for part in parts])

    def take(self, count: int, blank: bool = False) -> Tensor:
        if self.source.pacer:
            self.source.pacer.mark_done(count)
        if self.replay is not None:
            return super().take(count)
        if self.second_decoding is None and self.taken_count < self.lead_in:
            self.release(self.lead_in)
        parts = self.release(count) if self.second_decoding is None else [list(islice(self.second_decoding, count))]
        if blank and not self.reader.needs_idle_pixels:
            return torch.zeros([], dtype=torch.uint8, device=self.device).expand(count, 3, *self.size)
        return self.join(parts)

    def sample_ahead(self) -> Iterator[tuple[int, Tensor]]:
        if self.scout is not None:
            yield from super().sample_ahead()
            return
        for place, frame in self.resources.enter_context(closing(sample_frames_ahead(self.source, LOOKAHEAD_STRIDE))):
            yield self.lead_in + place - self.skipped, frame


def open_frame_buffer(
    frames: Iterable[Tensor],
    device: torch.device,
    replay: Iterable[Tensor] | None = None,
    scout: Iterable[Tensor] | None = None,
    seams: Container[int] = (),
) -> FrameBuffer:
    """Return the buffer for these arguments of `stream`. Close it afterwards."""
    kind = _SourceBuffer if isinstance(frames, FrameReader) else _TensorBuffer
    return kind(frames, device, replay, scout, seams)  # type: ignore[arg-type]
