"""Footage of any length, in bounded memory."""

from collections import deque
from collections.abc import Iterable, Iterator

import torch
from torch import Tensor, nn

from .longterm.pipeline import LongTermSaliency
from .longterm.windows import Windows
from .online.tracker import KeyObjectTracker
from .result import FrameResult


def _checked(frames: Iterable[Tensor]) -> Iterator[Tensor]:
    shape = None
    for frame in frames:
        if frame.dim() != 3 or frame.shape[0] != 3:
            raise ValueError(f"expected RGB frames of shape (3, H, W), got {list(frame.shape)}")
        shape = shape or frame.shape
        if frame.shape != shape:
            raise ValueError(f"expected frames of one size, got {list(frame.shape)} after {list(shape)}")
        yield frame


def _held(frames: Iterator[Tensor]) -> tuple[Iterator[Tensor], Iterator[Tensor]]:
    """Return the frames twice. `itertools.tee` frees its items only 57 at a time."""
    queue: deque[Tensor] = deque()

    def lead() -> Iterator[Tensor]:
        for frame in frames:
            queue.append(frame.clone())  # A camera may fill the same tensor again.
            yield frame

    return lead(), iter(lambda: queue.popleft(), None)


@torch.no_grad()
def stream(
    model: nn.Module,
    frames: Iterable[Tensor],
    replay: Iterable[Tensor] | None = None,
    *,
    window: int = 128,
    overlap: int = 24,
) -> Iterator[FrameResult]:
    """Yield a result for each `(3, H, W)` frame, in order. A cut starts a new shot.

    The tracker answers each frame at once. The long-term method looks `window` frames ahead.

    Args:
        model: a `LongTermSaliency` or a `KeyObjectTracker`, on any device.
        frames: uint8, or float in [0, 1], on any device.
        replay: the same frames once more, read as results are yielded, so that only small copies of those ahead
            need be held. It pays above 720p.
        window: frames that the long-term method analyses together.
        overlap: frames that two windows share, over which one fades into the other.
    """
    device, frames = next(model.buffers()).device, _checked(frames)
    if isinstance(model, KeyObjectTracker):
        model.reset()
        for frame in frames:
            yield FrameResult(frame, *model.step(frame.to(device)), model.shot, False)
        return
    if not isinstance(model, LongTermSaliency):
        raise TypeError(f"expected a LongTermSaliency or a KeyObjectTracker, got {type(model).__name__}")
    frames, again = _held(frames) if replay is None else (frames, iter(replay))
    yield from Windows(model, device, window, overlap).run(frames, again)
