"""Running a model on one window of a stream."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from ..longterm.window_state import window_estimate
from ..ops import resize
from ..result import Result
from ..vision.estimates import Estimate, empty_estimate, estimate_from_result
from ..vision.frames import as_kernel_input, working_size
from .adapter import WindowStep, fixed_length
from .frame_buffer import FrameBuffer, join_batches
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
        refine: whether the model's refinement runs.
        stillness: tells which windows the model need not see. With None it sees all.
        lookahead: finds frames from after a window, unless the stream has a lag.
        buffer: is asked for small previews while nothing happens, unless the stream has a lag.
    """

    window_step: WindowStep
    reduce: Callable[[Tensor], Tensor]
    short_side: int
    precision: Tensor
    size: tuple[int, int]
    refine: bool
    stillness: StillnessTest | None
    lookahead: Lookahead | None
    buffer: FrameBuffer | None

    def is_idle(self, state: WindowedState, ahead: Tensor | None) -> bool:
        """Return whether a window needs no analysis: nothing moves in it or `ahead` of it, and no object waits."""
        if self.stillness is None:
            return False
        if not state.is_idle and state.context + state.waiting < self.stillness.LEAST_FRAMES:
            return False
        batches = [batch[:: self.stillness.STRIDE] for batch in state.frames]
        if not self.stillness(batches if ahead is None else [*batches, ahead]):
            return False
        return state.model_state is None or not bool((state.model_state.maps > 0.5).any())

    def switch_previews(self, buffer: FrameBuffer, state: WindowedState) -> None:
        """Ask for previews while nothing happens, and for a window's real frames once something does."""
        small = working_size(*self.size, StillnessTest.SHORT_SIDE)
        buffer.preview_size = small if state.is_idle and min(self.size) > self.short_side else None
        if not state.is_idle and any(batch.shape[2:] == small != self.size for batch in state.frames):
            state.frames = [self.reduce(buffer.peek(state.frame_count - state.waiting, state.frame_count))]

    def __call__(self, state: WindowedState, shared: int) -> Estimate:
        ahead = None
        if shared and self.lookahead is not None:
            ahead = self.lookahead.later_views(state.frame_count - 1, state.frames[-1][-1:])
        state.is_idle = self.is_idle(state, ahead)
        if self.buffer is not None:
            self.switch_previews(self.buffer, state)
        if state.is_idle:
            state.model_state, like = None, as_kernel_input(state.frames[0][:0], self.precision)
            like = like if like.is_floating_point() else like.float()
            return empty_estimate(state.context + state.waiting, self.size, like)
        video = join_batches(state.frames)
        state.frames = [video]
        maps, state.model_state = self.window_step(video, state.model_state, shared, ahead, self.refine)
        return window_estimate(maps, video.shape[2:], self.size)
