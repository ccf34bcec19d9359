"""Footage of any length, in bounded memory."""

from collections.abc import Container, Generator, Iterable, Iterator
from contextlib import closing
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn
from torch.export import ExportedProgram

from ..hints.hint import Hint, checked_hints
from ..objects.finding import Finding
from ..objects.naming import Named, Naming
from ..online.tracker import KeyObjectTracker
from ..result import Batch
from ..runtime.stage import Stage
from ..vision.drafts import Draft, batch_length, helping
from .analysts import AnyModel, LongTerm
from .intake import Intake, open_intake
from .scout import Scout
from .steps import stepped
from .stillness import Stillness
from .windows import Windows

WINDOW, OVERLAP = 128, 24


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


def _analyst(model: nn.Module, finding: Finding) -> AnyModel:
    if not hasattr(model, "sketch"):
        return AnyModel(model)
    stillness = None if finding.steers else helping(model, Stillness(finding.kept))  # A hint may name a still thing.
    return LongTerm(model, stillness, finding.refined)


def stream_batches(
    model: nn.Module | ExportedProgram,
    frames: Iterable[Tensor],
    replay: Iterable[Tensor] | None = None,
    *,
    scout: Iterable[Tensor] | None = None,
    objects: bool = False,
    hints: Iterable[Hint] = (),
    seams: Container[int] = (),
    window: int = WINDOW,
    overlap: int = OVERLAP,
) -> Generator[Batch, None, None]:
    """Yield what `stream` does, for several frames at a time. It takes the same arguments."""
    model = _unwrapped(model)
    device = next(chain(model.parameters(), model.buffers(), [torch.zeros(0, device="cpu")])).device
    with closing(open_intake(frames, device, replay, scout, seams)) as intake:
        if intake.size is not None:
            yield from _batches(model, intake, objects, hints, window, overlap)


def _batches(
    model: nn.Module, intake: Intake, objects: bool, hints: Iterable[Hint], window: int, overlap: int
) -> Iterator[Batch]:
    size, device = intake.size, intake.device
    assert size is not None
    hints = checked_hints(hints, size, intake.count)
    causal = isinstance(model, KeyObjectTracker | torch.jit.ScriptModule) and hasattr(model, "step")
    finding = Finding(model, hints, size, device, 0 if causal else Naming.DELAY)
    copies = finding.copies if objects or hints else None
    held = max([0 if causal else window + Naming.DELAY, *(hint.frame or 0 for hint in hints)])

    drafts: Iterator[Draft]
    if causal:
        drafts = stepped(model, intake.batches(1, held), intake.seams, copies)
    else:
        analyst, longest = _analyst(model, finding), batch_length(model, size, device)
        windows = Windows(analyst, Scout(intake.glimpses(), analyst.keep, device), window, overlap, longest, copies)
        drafts = windows.run(intake.batches(windows.batch_length(), held), intake.seams)

    guard = helping(model, Stage())

    def plain(draft: Draft) -> Batch:
        batch = intake.take(len(draft.anchors))
        passed = intake.as_passed(batch)
        with guard.running():
            return Batch(passed, batch, draft.finish(batch), draft.shot, draft.anchors, draft.blank, None, None)

    def divided(named: Named) -> Batch:
        draft, batch = named.draft, intake.take(len(named.draft.anchors))
        passed = intake.as_passed(batch)
        result, ids, seen = finding.finish(named, batch)
        found = Batch(passed, batch, result, draft.shot, draft.anchors, draft.blank, ids, seen)
        return found if objects else found._replace(ids=None, seen=None)

    batches = map(plain, drafts) if copies is None else map(divided, finding.named(drafts))
    # A loop, or `no_grad` around this generator, would keep a full-size batch alive through the next window's analysis.
    yield from iter(torch.no_grad()(lambda: next(batches, None)), None)


def stream(
    model: nn.Module | ExportedProgram,
    frames: Iterable[Tensor],
    replay: Iterable[Tensor] | None = None,
    *,
    scout: Iterable[Tensor] | None = None,
    objects: bool = False,
    hints: Iterable[Hint] = (),
    seams: Container[int] = (),
    window: int = WINDOW,
    overlap: int = OVERLAP,
) -> Iterator[Any]:
    """Yield a `FrameResult` for each `(3, H, W)` frame, in order. A cut starts a new shot.

    The tracker answers each frame at once. Other models look `window` frames ahead, and a batch or two more.

    Args:
        model: a `LongTermSaliency` or a `KeyObjectTracker` on any device, also compiled or exported, or a module of
            your own from a video to the four fields of a `Result`.
        frames: uint8, or float in [0, 1], on any device. What `iter_frames` returns needs no `replay`, `scout` or
            `seams`: it is read as the command reads it.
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
    batches = stream_batches(
        model, frames, replay, scout=scout, objects=objects, hints=hints, seams=seams, window=window, overlap=overlap
    )
    yield from chain.from_iterable(map(Batch.each_frame, batches))
