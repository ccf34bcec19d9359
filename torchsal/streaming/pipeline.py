"""One stream from frames to results, a step at a time."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from torch import Tensor

from ..hints import Hint
from ..objects.batches import TrackedBatch
from ..objects.results import ResultBuilder
from ..result import Batch, ObjectTable
from ..vision.estimates import Estimate
from .causal import CausalEstimator
from .frame_buffer import FrameBuffer, FramesAtHome
from .schedule import OVERLAP, WINDOW
from .windowed import WindowedEstimator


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
    stride: int | None = None
    waits_for_min_frames: bool = False


@dataclass
class StreamState:
    """A stream's progress, and the states of its two stages. A part is the span of a source from `start` to `end`.

    Attributes:
        settled: the number of frames whose estimates are final, counting those that lead up to a part.
        finished: the number of frames that have their results.
        first_shot: the estimator's shot of the first frame that gets a result, once that has come.
        done: whether all results are given, so that no more frames are needed.
        before: the estimates of the frames that lead up to a part and of its first frame, if objects are wanted.
        after: the estimates of a part's last frame and of the frames that follow it, if objects are wanted.
    """

    estimator: Any
    builder: Any
    settled: int = 0
    finished: int = 0
    first_shot: int | None = None
    done: bool = False
    before: list[Estimate] = field(default_factory=list)
    after: list[Estimate] = field(default_factory=list)


@dataclass
class Stream:
    """The stages from frames to results. `build_stream` chooses them.

    Attributes:
        buffer: gives each frame for analysis, and again for its result.
        estimator: turns frames into estimates at the working size.
        builder: turns estimates into full-size results, with ids if it is an `ObjectFinder`.
        objects_beyond: `margins.objects_beyond` for this model, or None if the results are to have no ids.
        batch_size: how many frames to pass to `step` at once.
        waiting: about how many frames wait for their results at once.
    """

    buffer: FrameBuffer
    estimator: CausalEstimator | WindowedEstimator
    builder: ResultBuilder
    objects_beyond: Callable[[list[Estimate], ObjectTable, bool], ObjectTable | None] | None
    batch_size: int
    waiting: int

    def start(self) -> StreamState:
        return StreamState(self.estimator.start(), self.builder.start())

    def step(self, state: StreamState, frames: Tensor | None) -> tuple[StreamState, Iterator[Batch]]:
        """Take the buffer's next `(n, 3, H, W)` frames, or None after its last.

        An empty batch says that the source has paused, so that no frame waits for later ones.

        Returns the state, and the results that are due. Each is computed as it is read, so that only one is in memory
        at full size. Read them all before the next step, and take none once the state is `done`.
        """
        return state, self.results(state, frames)

    def results(self, state: StreamState, frames: Tensor | None) -> Iterator[Batch]:
        estimates = self.estimator.step(state.estimator, frames)
        if frames is None:  # That finishes one window at most.
            last = next(estimates, None)
            yield from self.build(state, last and self.trim_to_part(state, last), last=True)
            return
        for estimate in estimates:
            if (trimmed := self.trim_to_part(state, estimate)) or state.done:
                yield from self.build(state, trimmed, last=state.done)
            if state.done:
                return
            del estimate, trimmed  # Or they would last through the next window's analysis.
        if len(frames) == 0:
            yield from self.build(state, None)

    def trim_to_part(self, state: StreamState, estimate: Estimate) -> Estimate | None:
        """Leave out the frames before the buffer's part, and make those after it provisional: they get no result."""
        first, lead_in, stop = state.settled, self.buffer.lead_in, self.buffer.stop
        state.settled += estimate.settled
        state.done = stop is not None and state.settled >= stop
        start, end = max(first, lead_in), state.settled if stop is None else min(state.settled, stop)
        if self.objects_beyond and first <= lead_in > 0:
            state.before.append(estimate.rows(0, min(lead_in + 1 - first, estimate.settled), copied=True))
        if start >= end:
            return None
        if self.objects_beyond and state.done:
            state.after.append(estimate.rows(end - 1 - first, estimate.length, copied=True))
        state.first_shot = estimate.shot if state.first_shot is None else state.first_shot
        trimmed = estimate.rows(start - first, estimate.length)
        return trimmed._replace(shot=estimate.shot - state.first_shot, provisional=first + estimate.length - end)

    def build(self, state: StreamState, estimate: Estimate | None, last: bool = False) -> Iterator[Batch]:
        """Pass an estimate to the builder, and return the results that are then due."""
        state.builder, due = self.builder.step(state.builder, estimate, last)
        return map(partial(self.finish_batch, state), due)

    def finish_batch(self, state: StreamState, due: TrackedBatch) -> Batch:
        """Bring a batch to full size."""
        estimate = due.estimate
        frames = self.buffer.take(estimate.length, estimate.blank)
        result, ids, seen = self.builder(due, frames)
        has_anchors = estimate.mask is None and not estimate.blank  # Otherwise the read-back is saved.
        anchors = estimate.anchors.tolist() if has_anchors else [False] * len(frames)
        passed = FramesAtHome(frames, self.buffer.home)
        batch = Batch(passed, frames, result, estimate.shot, anchors, estimate.blank, motion=estimate.motion)
        first = self.buffer.lead_in + state.finished
        if any(number in self.buffer.seams for number in range(first, first + len(frames))):
            batch = batch._replace(motion=None)  # The model has measured nothing across a seam.
        state.finished += len(frames)
        if self.objects_beyond is None or seen is None:
            return batch
        before = after = None
        if state.before:
            before, state.before = self.objects_beyond(state.before, seen, True), []
        if state.after and self.buffer.lead_in + state.finished == self.buffer.stop:
            after = self.objects_beyond(state.after, seen, False)
        return batch._replace(ids=ids, seen=seen, before=before, after=after)
