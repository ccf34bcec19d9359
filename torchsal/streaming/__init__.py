"""Footage of any length, in bounded memory."""

import copy
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram

from ..online.tracker import KeyObjectTracker
from ..result import FrameResult
from ..vision.frames import check_tensor
from .analysts import AnyModel, LongTerm
from .windows import Windows


def _checked(frames: Iterable[Tensor]) -> Iterator[Tensor]:
    shape = None
    for frame in frames:
        check_tensor("frames", frame)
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


def _unwrapped(model: nn.Module | ExportedProgram) -> nn.Module:
    """Take off the wrappers that are known to change no result."""
    if isinstance(model, ExportedProgram):
        return model.module()
    if not isinstance(model, nn.Module):
        raise TypeError(f"expected a model, got {type(model).__name__}")
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return _unwrapped(model.module)
    if type(model) is nn.Sequential and len(model) == 1:
        return _unwrapped(model[0])
    compiled = dict(model.named_children()).get("_orig_mod")
    return model if compiled is None else _unwrapped(compiled)


def _tracked(tracker: KeyObjectTracker, frames: Iterator[Tensor], device: torch.device) -> Iterator[FrameResult]:
    state = None
    for frame in frames:
        state, result = tracker.advance(state, frame.to(device))
        tracker.report(state)
        yield FrameResult(frame, *result, state.shots.cuts, False)


def _stepped(exported: torch.jit.ScriptModule, frames: Iterator[Tensor], device: torch.device) -> Iterator[FrameResult]:
    tracker = copy.deepcopy(exported)  # Its `step` keeps the state, and every stream needs its own.
    tracker.reset()
    for frame in frames:
        saliency, mask, box, confidence = tracker.step(frame.to(device))
        yield FrameResult(frame, saliency, mask, box, confidence, tracker.shot, False)


@torch.no_grad()
def stream(
    model: nn.Module | ExportedProgram,
    frames: Iterable[Tensor],
    replay: Iterable[Tensor] | None = None,
    *,
    scout: Iterable[Tensor] | None = None,
    window: int = 128,
    overlap: int = 24,
) -> Iterator[FrameResult]:
    """Yield a result for each `(3, H, W)` frame, in order. A cut starts a new shot.

    The tracker answers each frame at once. Other models look `window` frames ahead.

    Args:
        model: a `LongTermSaliency` or a `KeyObjectTracker` on any device, also compiled or exported, or a module of
            your own from a video to the four fields of a `Result`.
        frames: uint8, or float in [0, 1], on any device.
        replay: the same frames once more, read as results are yielded, so that only small copies of those ahead
            need be held. It pays above 720p.
        scout: the same frames once more, read up to about 1,000 frames ahead, to find an object that stands until
            then. A tensor or a list of frames is its own scout.
        window: frames that are analysed together.
        overlap: frames that two windows share, over which one fades into the other.
    """
    if scout is None:
        scout = frames if isinstance(frames, Tensor | Sequence) else ()
    model, frames = _unwrapped(model), _checked(frames)
    device = next(chain(model.parameters(), model.buffers(), [torch.zeros(0, device="cpu")])).device
    if isinstance(model, KeyObjectTracker):
        yield from _tracked(model, frames, device)
    elif isinstance(model, torch.jit.ScriptModule) and hasattr(model, "step"):
        yield from _stepped(model, frames, device)
    else:
        analyst = LongTerm(model) if hasattr(model, "sketch") else AnyModel(model)
        frames, again = _held(frames) if replay is None else (frames, _checked(replay))
        yield from Windows(analyst, device, window, overlap, _checked(scout)).run(frames, again)
