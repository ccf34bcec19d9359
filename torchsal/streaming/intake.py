"""Checks a stream's frames, and brings them to the device in batches."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

import torch
from torch import Tensor

from ..runtime.crossing import Upload
from ..runtime.pages import in_huge_pages
from ..vision.frames import check_tensor


class Frames(NamedTuple):
    """Some frames, each as it was `passed` in, and all as one `batch` on the device."""

    passed: list[Tensor]
    batch: Tensor


def checked(frames: Iterable[Tensor]) -> Iterator[Tensor]:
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


class _Travelling:
    """Copies of up to `count` of the next frames, on their way to `device`. A camera may fill the same tensor again."""

    def __init__(self, first: Tensor, others: Iterator[Tensor], count: int, device: torch.device) -> None:
        frames = chain([first], islice(others, count - 1))
        self.upload: Upload | None = None
        if first.device == device:
            self.batch = in_huge_pages(first.new_empty(count, *first.shape))
            self.passed = [row.copy_(frame) for row, frame in zip(self.batch.unbind(0), frames, strict=False)]
        else:
            self.passed = [frame.clone() for frame in frames]
            self.upload = Upload(self.passed, device)

    def arrived(self) -> Frames:
        return Frames(self.passed, self.batch[: len(self.passed)] if self.upload is None else self.upload.result())


def in_batches(frames: Iterator[Tensor], length: int, device: torch.device, ahead: bool) -> Iterator[Frames]:
    """Yield `length` frames at a time. With `ahead`, the next batch is on its way while one is worked on."""
    travelling: deque[_Travelling] = deque()
    for first in frames:
        travelling.append(_Travelling(first, frames, length, device))
        if len(travelling) > ahead:
            yield travelling.popleft().arrived()
    while travelling:
        yield travelling.popleft().arrived()


def _shape_of(count: int, frames: Tensor) -> Tensor:
    return frames.new_zeros([]).expand(count, *frames.shape[1:])


class Held:
    """Keeps a stream's frames, on the device too, until their results are due."""

    def __init__(self) -> None:
        self.queue: deque[Frames] = deque()

    def keeping(self, batches: Iterator[Frames]) -> Iterator[Frames]:
        for frames in batches:
            self.queue.append(frames)
            yield frames

    def take(self, count: int, blank: bool) -> Frames:
        """Return the next frames. If they are `blank`, their batch has only their shape."""
        passed, parts = list[Tensor](), []
        while (wanted := count - len(passed)) > 0:
            some, batch = self.queue.popleft()
            if len(some) > wanted:
                self.queue.appendleft(Frames(some[wanted:], batch[wanted:]))
            passed += some[:wanted]
            parts.append(batch[:wanted])
        if blank:
            return Frames(passed, _shape_of(count, parts[0]))
        return Frames(passed, torch.cat(parts) if len(parts) > 1 else parts[0])


class Replayed:
    """Reads a stream's frames once more as their results are due."""

    def __init__(self, frames: Iterable[Tensor], device: torch.device) -> None:
        self.frames, self.device = checked(frames), device

    def take(self, count: int, blank: bool) -> Frames:
        found = next(in_batches(self.frames, count, self.device, ahead=False), None)
        if found is None or len(found.passed) < count:
            raise ValueError("replay has fewer frames than the stream")
        return found
