"""One stream from frames to results, a step at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import nn

from ..hints import Hint, checked_hints
from ..objects.batches import TrackedBatch, without_ids
from ..objects.finder import FinderState, ObjectFinder
from ..objects.hinted import without_ignored
from ..online.tracker import KeyObjectTracker
from ..result import Batch
from ..runtime.helpers import configured_like
from ..vision.estimates import Estimate, at_full_size, spans
from .causal import CausalMethod
from .frame_buffer import FrameBuffer
from .lookahead import Lookahead
from .margins import seen_beyond
from .schedule import OVERLAP, WINDOW, plan_windows
from .stillness import StillnessTest
from .windowed import LongTermMethod, WindowedMethod, fixed_length


class StreamOptions(NamedTuple):
    """The arguments of `stream` that say what is wanted.

    With `waits_for_min_frames`, results wait for `min_frames` even beyond a `lag`. They do so anyway without one.
    """

    objects: bool = False
    hints: Iterable[Hint] = ()
    lag: int | None = None
    min_size: float = 0
    min_frames: int = 0
    window: int = WINDOW
    overlap: int = OVERLAP
    waits_for_min_frames: bool = False


@dataclass
class StreamState:
    """What a stream carries from one step to the next.

    Attributes:
        method: that stage's state,
        finder: and that one's.
        settled: the frames whose estimates are final, with the intake's lead-in.
        first_shot: the method's shot of the first frame that gets a result, once that has come.
        done: whether all results are given, so that no more frames are needed.
        given: the frames that have their results.
        before: the estimates of a part's lead-in and of its first frame, if objects are wanted.
        after: those of its last frame and of the frames that follow it.
    """

    method: Any
    finder: FinderState
    settled: int = 0
    first_shot: int | None = None
    done: bool = False
    given: int = 0
    before: list[Estimate] = field(default_factory=list)
    after: list[Estimate] = field(default_factory=list)


class Stream:
    """A model, what is wanted of it, and the `buffer` from which it takes each frame again for its result.

    Attributes:
        batch: how many frames to pass to `step` at once.
        waiting: about how many frames wait for their results at once.
    """

    def __init__(self, model: nn.Module, buffer: FrameBuffer, options: StreamOptions) -> None:
        size, device = buffer.size, buffer.device
        assert size is not None
        hints = checked_hints(options.hints, size, buffer.count)
        waits = options.waits_for_min_frames or options.lag is None
        options = options._replace(lag=buffer.settle_lag(options.lag))
        plan = plan_windows(options.window, options.overlap, options.lag, fixed_length(model))
        causal = isinstance(model, KeyObjectTracker | torch.jit.ScriptModule) and hasattr(model, "step")
        filters = bool(options.min_size or options.min_frames)
        spare = (options.lag if filters else 0) if causal else plan.spare
        self.finder = finder = ObjectFinder(
            model, hints, size, device, options.min_size, options.min_frames, spare, waits
        )
        self.model, self.buffer, self.objects = model, buffer, options.objects
        self.identifies = options.objects or filters or finder.steering is not None
        short_side = finder.short_side if self.identifies else None

        self.method: CausalMethod | WindowedMethod
        if causal:
            self.method = CausalMethod(model, buffer.seams, short_side)
        elif hasattr(model, "analyse_window") or hasattr(model, "sketch"):
            self.method = method = LongTermMethod(model, plan, size, device, buffer.seams, short_side)
            method.refined = finder.refined
            if options.lag is None:
                method.scout = Lookahead(buffer.glimpses(), method.held, device)
                method.buffer = buffer
            if finder.steering is None:  # A hint may name a still thing.
                method.stillness = configured_like(model, StillnessTest(finder.kept))
        else:
            self.method = WindowedMethod(model, plan, size, device, buffer.seams, short_side)
        self.batch = 1 if causal else next(spans(plan.batch, finder.longest))[1]
        delay = (0 if causal else plan.stride + plan.overlap) + self.identifies * finder.delay
        self.waiting = max([delay, *(hint.frame or 0 for hint in hints)])

    def start(self) -> StreamState:
        return StreamState(self.method.start(), self.finder.start())

    def within_part(self, state: StreamState, estimate: Estimate) -> Estimate | None:
        """Leave out the frames before the intake's part, and make those after it provisional: they get no result."""
        first, stop = state.settled, self.buffer.stop
        state.settled += estimate.settled
        state.done = stop is not None and state.settled >= stop
        start, end = max(first, self.buffer.lead_in), state.settled if stop is None else min(state.settled, stop)
        if self.objects and first <= self.buffer.lead_in > 0:
            state.before.append(estimate.rows(0, min(self.buffer.lead_in + 1 - first, estimate.settled), copied=True))
        if start >= end:
            return None
        if self.objects and state.done:
            state.after.append(estimate.rows(end - 1 - first, estimate.length, copied=True))
        state.first_shot = estimate.shot if state.first_shot is None else state.first_shot
        own = estimate.rows(start - first, estimate.length)
        return own._replace(shot=estimate.shot - state.first_shot, provisional=first + estimate.length - end)

    def due(self, state: StreamState, estimate: Estimate | None, last: bool = False) -> Iterable[TrackedBatch]:
        if self.identifies:
            state.finder, batches = self.finder.step(state.finder, estimate, last)
            return batches
        if estimate is None:
            return []
        return without_ids(estimate, self.finder.longest)

    def with_margins(self, state: StreamState, batch: Batch) -> Batch:
        """Add to a part's first and last batch what is seen beyond its ends."""
        state.given += len(batch.anchors)
        before, state.before, size = state.before, [], batch.frames.shape[2:]
        within = batch.seen
        if within is not None and before:
            batch = batch._replace(before=seen_beyond(self.model, size, before, within, is_before=True))
        if within is not None and state.after and self.buffer.lead_in + state.given == self.buffer.stop:
            batch = batch._replace(after=seen_beyond(self.model, size, state.after, within, is_before=False))
        return batch

    def finished(self, state: StreamState, due: TrackedBatch) -> Batch:
        """Bring a batch to full size."""
        estimate, frames = due.estimate, self.buffer.take(due.estimate.length, due.estimate.blank)
        ids = seen = None
        if self.identifies:
            result, ids, seen = self.finder(due, frames)
        else:
            result = at_full_size(estimate, frames, self.finder.full_size)
            if self.finder.kept is not None and not estimate.blank:
                result = without_ignored(result, self.finder.kept)
        objects = (ids, seen) if self.objects else (None, None)
        passed = self.buffer.as_passed(frames)
        anchors = estimate.anchors.tolist() if estimate.mask is None and not estimate.blank else [False] * len(frames)
        return self.with_margins(state, Batch(passed, frames, result, estimate.shot, anchors, estimate.blank, *objects))

    def results(self, state: StreamState, frames: torch.Tensor | None) -> Iterator[Batch]:
        state.method, estimates = self.method.step(state.method, frames)
        finished = partial(self.finished, state)
        if frames is None:  # That concludes one window at most.
            last = next(estimates, None)
            yield from map(finished, self.due(state, last and self.within_part(state, last), last=True))
            return
        for estimate in estimates:
            if (own := self.within_part(state, estimate)) or state.done:
                yield from map(finished, self.due(state, own, last=state.done))
            if state.done:
                return
            del estimate, own  # Or they would last through the next window's analysis.
        if len(frames) == 0:
            yield from map(finished, self.due(state, None))

    def step(self, state: StreamState, frames: torch.Tensor | None) -> tuple[StreamState, Iterator[Batch]]:
        """Take the intake's next `(n, 3, H, W)` frames, or None after its last.

        An empty batch says that the source has paused, so that no frame waits for later ones.

        Returns the state, and the results that are due. Each is computed as it is read, so that only one is in memory
        at full size. Read them all before the next step, and take none once the state is `done`.
        """
        return state, self.results(state, frames)
