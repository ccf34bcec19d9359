"""Footage of any length, in bounded memory."""

import copy
from collections import deque
from collections.abc import Container, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram

from ..objects.finding import checked_hints, each_frame
from ..objects.hints import Hint
from ..objects.naming import Naming
from ..online.tracker import KeyObjectTracker
from ..result import FrameResult, Result
from ..vision.drafts import Draft, finished, small_copy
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


def _replayed(frames: Iterable[Tensor]) -> Iterator[Tensor]:
    yield from _checked(frames)
    raise ValueError("replay has fewer frames than the stream")


def _stepped(exported: Any, frames: Iterator[Tensor], copies: bool, seams: Container[int]) -> Iterator[Draft]:
    tracker = copy.deepcopy(exported)  # Its `step` keeps the state, and every stream needs its own.
    tracker.reset()
    earlier = 0
    for index, frame in enumerate(frames):
        if index in seams:
            earlier += tracker.shot
            tracker.reset()
        draft = finished(Result(*(field[None] for field in tracker.step(frame))), earlier + tracker.shot)
        yield draft._replace(small=small_copy(frame[None], tracker) if copies else None)


def _finished(
    drafts: Iterator[Draft], frames: Iterator[Tensor], analyst: AnyModel, device: torch.device
) -> Iterator[FrameResult]:
    for draft, frame in zip(drafts, frames, strict=False):
        with analyst.running():
            saliency, mask, box, confidence = (field[0] for field in draft.finish(frame[None].to(device)))
        yield FrameResult(frame, saliency, mask, box, confidence, draft.shot, draft.anchor)


@torch.no_grad()
def stream(
    model: nn.Module | ExportedProgram,
    frames: Iterable[Tensor],
    replay: Iterable[Tensor] | None = None,
    *,
    scout: Iterable[Tensor] | None = None,
    objects: bool = False,
    hints: Iterable[Hint] = (),
    seams: Container[int] = (),
    window: int = 128,
    overlap: int = 24,
) -> Iterator[Any]:
    """Yield a `FrameResult` for each `(3, H, W)` frame, in order. A cut starts a new shot.

    The tracker answers each frame at once. Other models look `window` frames ahead.

    Args:
        model: a `LongTermSaliency` or a `KeyObjectTracker` on any device, also compiled or exported, or a module of
            your own from a video to the four fields of a `Result`.
        frames: uint8, or float in [0, 1], on any device.
        replay: the same frames once more, read as results are yielded, so that only small copies of those ahead
            need be held. It pays above 720p.
        scout: the same frames once more, read up to about 1,000 frames ahead, to find an object that stands until
            then. A tensor or a list of frames is its own scout.
        objects: whether to yield `FrameObjects`, which also have ids. Models that look ahead then do so by 64 more.
        hints: which objects to keep or drop. Results wait for the last hint's frame, so pass `replay` with a late one.
        seams: the indices of frames at which the picture jumps without a cut, as after damage. Analysis starts anew
            there, and the shot and its ids go on.
        window: frames that are analysed together.
        overlap: frames that two windows share, over which one fades into the other.
    """
    in_memory = frames if isinstance(frames, Tensor | Sequence) else None
    scout = next(one for one in (scout, in_memory, ()) if one is not None)
    model, frames = _unwrapped(model), _checked(frames)
    if (first := next(frames, None)) is None:
        return
    size, frames = (first.shape[1], first.shape[2]), chain([first], frames)
    hints = checked_hints(hints, size, None if in_memory is None else len(in_memory))
    device = next(chain(model.parameters(), model.buffers(), [torch.zeros(0, device="cpu")])).device
    replay = in_memory if replay is None else replay
    frames, again = _held(frames) if replay is None else (frames, _replayed(replay))

    causal = isinstance(model, KeyObjectTracker | torch.jit.ScriptModule) and hasattr(model, "step")
    analyst, named = LongTerm(model) if hasattr(model, "sketch") else AnyModel(model), objects or bool(hints)
    if causal:
        frames = (frame.to(device) for frame in frames)
        drafts = (model.drafts if isinstance(model, KeyObjectTracker) else partial(_stepped, model))(
            frames, named, seams
        )
    else:
        drafts = Windows(analyst, device, window, overlap, _checked(scout), named).run(frames, seams)
    if not named:
        yield from _finished(drafts, again, analyst, device)
        return
    for result in each_frame(model, drafts, again, hints, size, 0 if causal else Naming.DELAY):
        yield result if objects else FrameResult._make(result[: len(FrameResult._fields)])
