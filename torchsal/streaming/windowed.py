"""Dividing each shot into overlapping windows, and fading their estimates into one another."""

from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass, field

from torch import Tensor

from ..longterm.window_state import WindowState
from ..vision.estimates import Estimate, WorkingCopies, cross_fade
from ..vision.frames import check_video
from .cuts import CutFinder, LastFrame
from .frame_buffer import join_batches, slice_batches
from .schedule import WindowPlan


@dataclass
class WindowedState:
    """What a stream of windows carries from one batch of frames to the next.

    Attributes:
        shot: the number of cuts so far.
        frames: the frames of the next window so far, in batches.
        context: how many of the first `frames` have their results already.
        waiting: how many of the last `frames` have none yet.
        provisional: the previous window's estimate for the first frames that wait.
        model_state: what the previous window passed on.
        is_idle: whether nothing happened in the previous window.
        views: one or two frames from earlier windows, each after its number, which show slow change.
    """

    frame_count: int = 0
    shot: int = 0
    last_frame: LastFrame | None = None
    frames: list[Tensor] = field(default_factory=list)
    context: int = 0
    waiting: int = 0
    provisional: Estimate | None = None
    model_state: WindowState | None = None
    is_idle: bool = False
    views: list[tuple[int, Tensor]] = field(default_factory=list)


@dataclass
class WindowedEstimator:
    """Gathers frames into windows that end at each cut, and gives their estimates.

    Attributes:
        reduce: returns what the model needs of `(n, 3, H, W)` frames, which may be smaller copies.
        analyse: estimates the window in a state, given how many of its last frames will be the next one's first.
        seams: as in `stream`.
        copies: makes each estimate's `frames`, if objects are wanted.
        begin: is shown the stream's first batch, once that is reduced.
    """

    reduce: Callable[[Tensor], Tensor]
    analyse: Callable[[WindowedState, int], Estimate]
    plan: WindowPlan
    cut_finder: CutFinder
    seams: Container[int]
    copies: WorkingCopies | None
    begin: Callable[[Tensor], None] | None = None

    def start(self) -> WindowedState:
        return WindowedState()

    def finish_window(self, state: WindowedState, overlap: int = 0, ends_shot: bool = False) -> Estimate:
        """Return the estimate of the frames that wait, of which the last `overlap` go on waiting."""
        count = state.context + state.waiting
        shared = 0 if ends_shot else min(self.plan.context + self.plan.overlap, count)
        if state.provisional is not None and state.provisional.length == state.waiting:
            estimate = state.provisional  # No frame has come since.
        else:
            with self.cut_finder.running():
                estimate = self.analyse(state, shared)
                if self.copies is not None and not estimate.blank:
                    estimate = estimate._replace(frames=join_batches(list(map(self.copies, state.frames))))
                estimate = estimate.rows(state.context, count)
                estimate = estimate if state.provisional is None else cross_fade(state.provisional, estimate)
        state.provisional = estimate.rows(state.waiting - overlap, state.waiting, copied=True) if overlap else None
        state.frames = slice_batches(state.frames, count - shared, count)
        state.context, state.waiting = shared - overlap, overlap
        if ends_shot:
            state.model_state, state.is_idle, state.views = None, False, []
        return estimate._replace(shot=state.shot, provisional=overlap)

    def step(self, state: WindowedState, frames: Tensor | None) -> Iterator[Estimate]:
        """Take the next frames, or None after the last. Read all the estimates that are due before the next step."""
        if frames is None or len(frames) == 0:
            if state.waiting:
                yield self.finish_window(state, ends_shot=frames is None)
            return
        check_video(frames)
        with self.cut_finder.running():
            frames = self.reduce(frames)
            if state.frame_count == 0 and self.begin is not None:
                self.begin(frames)
            state.last_frame, cuts = self.cut_finder(state.last_frame, frames, state.is_idle)
        first, start, full = state.frame_count, 0, self.plan.advance + self.plan.overlap
        while start < len(frames):
            is_seam = state.frame_count in self.seams
            if is_seam or cuts[start]:
                if state.waiting:
                    yield self.finish_window(state, ends_shot=True)
                state.frames, state.context, state.model_state = [], 0, None
                state.shot += not is_seam
            stop = min(start + full - state.waiting, len(frames))
            stop = next((index for index in range(start + 1, stop) if cuts[index] or first + index in self.seams), stop)
            state.frames.append(frames[start:stop])
            state.frame_count, state.waiting, start = first + stop, state.waiting + stop - start, stop
            if state.waiting == full:
                yield self.finish_window(state, self.plan.overlap)
