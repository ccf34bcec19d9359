"""Running a model on one window of a stream."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ..longterm.window_state import window_estimate
from ..ops import resize
from ..result import Result
from ..vision.estimates import Estimate, empty_estimate, estimate_from_result
from ..vision.frames import ResizeClips, as_kernel_input, working_size
from ..vision.letterbox import has_lit_border
from .adapter import WindowStep, fixed_length
from .frame_buffer import FrameBuffer, join_batches, slice_batches
from .lookahead import Lookahead
from .stillness import StillnessTest
from .windowed import WindowedState

LARGE = 3  # A frame of more than this many times the working size is reduced while it waits for its window.
REDUCED = 2  # It then has this many times the working size, which leaves room to crop black bars.


def reduce_frames(frames: Tensor, short_side: int, like: Tensor) -> Tensor:
    """Return `(n, 3, H, W)` frames, or smaller copies, for a model of this `short_side` and the precision of `like`."""
    readable = as_kernel_input(frames, like)
    if min(frames.shape[2:]) <= LARGE * short_side:
        return readable
    small = resize(readable, *working_size(frames.shape[2], frames.shape[3], REDUCED * short_side))
    return small.mul_(255).round_().to(torch.uint8) if frames.dtype == torch.uint8 else small


@dataclass
class EarlyShrinking:
    """Brings frames of `size` to a model's `working_size` as they come, or `reduce`s them if they may have bars.

    That is the model's own first step. A CPU then reads each full-size frame once, and not again for every use.
    """

    reduce: Callable[[Tensor], Tensor]
    size: tuple[int, int]
    working_size: tuple[int, int]
    resize: ResizeClips
    precision: Tensor

    def __call__(self, frames: Tensor) -> Tensor:
        shrinks = self.working_size[0] < self.size[0] and self.working_size[1] < self.size[1]
        if shrinks and frames.shape[2:] == self.size and has_lit_border(frames):
            small = self.resize(frames[None], *self.working_size, self.precision)[0]
            if has_lit_border(small):
                return small
        return self.reduce(frames)


def _in_size(size: torch.Size, frames: Tensor) -> Tensor:
    """Return `frames` in the `size` of a batch that `EarlyShrinking` may have made."""
    return frames if frames.shape[2:] == size else resize(frames, *size)


def analyse_stateless(model: nn.Module, state: WindowedState, shared: int) -> Estimate:
    """Call any `model` from a video to the fields of a `Result`. It remembers nothing of the previous window."""
    video = join_batches(state.frames)  # Not kept: its overlap would keep the whole full-size window alive.
    count, length = len(video), fixed_length(model) or len(video)
    if length > count:  # The last frame is repeated.
        video = video[torch.arange(length, device=video.device).clamp(max=count - 1)]
    fields = model(video)
    if isinstance(fields, Tensor) or len(fields) != len(Result._fields) or len(fields[0]) != length:
        raise ValueError("expected a model that returns saliency, mask, boxes and confidence for each frame")
    return estimate_from_result(Result(*fields)).rows(0, count)


@dataclass
class LongTermAnalyser:
    """Runs a model that passes what it has learned from one window to the next.

    Attributes:
        reduce: `reduce_frames` for this model.
        precision: a tensor of the model's dtype.
        size: the height and width of the frames.
        stride: the stream's, or None for the model's choice. A live source that falls behind raises it.
        refine: whether the model's refinement runs.
        stillness: tells which windows the model need not see. With None it sees all.
        lookahead: finds frames from after a window, unless the stream has a lag.
        buffer: is asked for small previews while nothing happens.
    """

    window_step: WindowStep
    reduce: Callable[[Tensor], Tensor]
    short_side: int
    precision: Tensor
    size: tuple[int, int]
    stride: int | None
    refine: bool
    stillness: StillnessTest | None
    lookahead: Lookahead | None
    buffer: FrameBuffer

    def earlier_views(self, state: WindowedState) -> list[Tensor]:
        """Return the earlier frames by which a short window is judged too, and keep its first if that is due."""
        first, least = state.frame_count - state.context - state.waiting, StillnessTest.LEAST_FRAMES
        if state.frame_count - first >= least:
            state.views = []
        earlier = [view for _, view in state.views]
        if not state.views or first - state.views[-1][0] >= least:
            state.views = [*state.views[-1:], (first, state.frames[0][:1].clone())]
        return earlier

    def is_idle(self, state: WindowedState, ahead: Tensor | None, is_last: bool) -> bool:
        """Return whether a window needs no analysis: nothing moves in it or `ahead` of it, and no object waits.

        A slow object may show only in a later window. None follows one that `is_last`, so a short one is analysed.
        """
        if self.stillness is None:
            return False
        views = self.earlier_views(state)
        if is_last and not state.is_idle and state.frame_count - state.views[0][0] < self.stillness.LEAST_FRAMES:
            return False
        if state.model_state is not None and bool((state.model_state.maps > 0.5).any()):
            return False
        batches = [batch[:: self.stillness.STRIDE] for batch in state.frames]
        return self.stillness([*batches, *views, *([] if ahead is None else [ahead])])

    def ask_for_previews(self, are_enough: bool) -> None:
        is_smaller = are_enough and min(self.size) > self.short_side
        self.buffer.preview_size = working_size(*self.size, StillnessTest.SHORT_SIDE) if is_smaller else None

    def begin(self, frames: Tensor) -> None:
        """Take the stream's first batch. If nothing moves in it, previews will probably do for the first window."""
        if self.stillness is not None and frames.is_cpu:
            self.ask_for_previews(self.stillness([frames[:: self.stillness.STRIDE]]))

    def switch_previews(self, state: WindowedState, was_idle: bool) -> None:
        """Ask for previews while nothing happens, and for a window's real frames once something does."""
        self.ask_for_previews(state.is_idle)
        if not state.is_idle and self.buffer.previews_end > state.frame_count - state.waiting:
            frames = list(map(self.reduce, self.buffer.peek(state.frame_count - state.waiting, state.frame_count)))
            # The real frames of an idle context are gone, and nothing moved in them.
            context = [frames[0][:1]] * state.context if was_idle else slice_batches(state.frames, 0, state.context)
            state.frames = context + frames

    def __call__(self, state: WindowedState, shared: int) -> Estimate:
        ahead = None
        if shared and self.lookahead is not None:
            ahead = self.lookahead.later_views(state.frame_count - 1, state.frames[-1][-1:])
        was_idle, state.is_idle = state.is_idle, self.is_idle(state, ahead, shared == 0)
        self.switch_previews(state, was_idle)
        if state.is_idle:
            state.model_state, like = None, as_kernel_input(state.frames[0][:0], self.precision)
            like = like if like.is_floating_point() else like.float()
            return empty_estimate(state.context + state.waiting, self.size, like)
        size = min(batch.shape[2:] for batch in state.frames)  # If that batch has no bars, the window has none.
        video = join_batches([_in_size(size, batch) for batch in state.frames])
        ahead = None if ahead is None else _in_size(size, ahead)
        if state.frames[-1].shape[2:] == size:  # Larger ones may have bars, which the next window may crop.
            state.frames = [video]
        strides = self.stride, self.buffer.least_stride()
        maps, state.model_state = self.window_step(video, state.model_state, shared, ahead, self.refine, *strides)
        return window_estimate(maps, size, self.size)
