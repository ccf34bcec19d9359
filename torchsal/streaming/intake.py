"""Checks a stream's frames, and brings them to the device in batches."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import NamedTuple

import torch
from torch import Tensor

from ..vision.crossing import Upload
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


def _sent(frames: Iterator[Tensor], count: int, device: torch.device) -> tuple[list[Tensor], Upload] | None:
    some = [frame.clone() for frame in islice(frames, count)]  # A camera may fill the same tensor again.
    return (some, Upload(some, device)) if some else None


def _arrived(some: list[Tensor], upload: Upload) -> Frames:
    batch = upload.result()
    return Frames(list(batch.unbind(0)) if some[0].device == batch.device else some, batch)


def in_batches(frames: Iterator[Tensor], length: int, device: torch.device, ahead: bool) -> Iterator[Frames]:
    """Yield `length` frames at a time. With `ahead`, the next batch is on its way while one is worked on."""
    travelling: deque[tuple[list[Tensor], Upload]] = deque()
    while sent := _sent(frames, length, device):
        travelling.append(sent)
        del sent
        if len(travelling) > ahead:
            yield _arrived(*travelling.popleft())
    while travelling:
        yield _arrived(*travelling.popleft())


class Held:
    """Keeps a stream's frames, on the device too, until their results are due."""

    def __init__(self) -> None:
        self.queue: deque[Frames] = deque()

    def keeping(self, batches: Iterator[Frames]) -> Iterator[Frames]:
        for frames in batches:
            self.queue.append(frames)
            yield frames

    def take(self, count: int) -> Frames:
        passed, parts = list[Tensor](), []
        while (wanted := count - len(passed)) > 0:
            some, batch = self.queue.popleft()
            if len(some) > wanted:
                self.queue.appendleft(Frames(some[wanted:], batch[wanted:]))
            passed += some[:wanted]
            parts.append(batch[:wanted])
        return Frames(passed, torch.cat(parts) if len(parts) > 1 else parts[0])


class Replayed:
    """Reads a stream's frames once more as their results are due."""

    def __init__(self, frames: Iterable[Tensor], device: torch.device) -> None:
        self.frames, self.device = checked(frames), device

    def take(self, count: int) -> Frames:
        sent = _sent(self.frames, count, self.device)
        if sent is None or len(sent[0]) < count:
            raise ValueError("replay has fewer frames than the stream")
        return _arrived(*sent)
