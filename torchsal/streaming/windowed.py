"""Running a model over overlapping windows of each shot."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from ..longterm.window_state import WindowMaps, WindowState, window_estimate
from ..ops import resize
from ..result import Result
from ..runtime.helpers import configured_like
from ..runtime.stage import Stage
from ..vision.estimates import Estimate, empty_estimate, estimate_from_result, faded, working_copies
from ..vision.frames import ResizeToBytes, as_kernel_input, check_video, working_size
from .cuts import CutFinder, LastFrame
from .frame_buffer import FrameBuffer
from .lookahead import Lookahead
from .schedule import WindowPlan
from .stillness import StillnessTest


@dataclass
class WindowedState:
    """What a stream of windows carries from one batch of frames to the next.

    Attributes:
        taken: the frames so far.
        shot: the cuts among them.
        last: the latest, for finding those.
        frames: the next window's so far, in parts.
        context: how many of the first of these have their results,
        waiting: and how many have not.
        provisional: the last window's estimate of the first that have not.
        handover: what that window has learned.
        resting: whether nothing happened in it.
    """

    taken: int = 0
    shot: int = 0
    last: LastFrame | None = None
    frames: list[Tensor] = field(default_factory=list)
    context: int = 0
    waiting: int = 0
    provisional: Estimate | None = None
    window_state: WindowState | None = None
    resting: bool = False


def _last(parts: list[Tensor], count: int) -> list[Tensor]:
    """Return views of the last `count` frames in `parts`."""
    found: list[Tensor] = []
    for part in reversed(parts):
        if count > 0:
            found.insert(0, part[-count:])
        count -= len(part)
    return found


def fixed_length(model: nn.Module) -> int | None:
    """Return the number of frames that a model takes, if `torch.export` has fixed it."""
    if not isinstance(model, torch.fx.GraphModule):
        return None
    return model.graph.find_nodes(op="placeholder")[0].meta["val"].shape[0]


class WindowedMethod:
    """Calls any module on each window. It sees whole frames, and remembers nothing of the last window.

    Args:
        model: the module.
        plan: of the windows.
        size: the height and width of the frames.
        device: the model's.
        seams: as in `stream`.
        short_side: that of each estimate's `frames`, if it gets them.
    """

    def __init__(
        self,
        model: nn.Module,
        plan: WindowPlan,
        size: tuple[int, int],
        device: torch.device,
        seams: Container[int],
        short_side: int | None,
    ) -> None:
        self.model: Any = model
        self.plan, self.size, self.seams, self.short_side = plan, size, seams, short_side
        self.cuts, self.copying = (
            configured_like(model, CutFinder()).to(device),
            configured_like(model, ResizeToBytes()),
        )
        self.guard: Stage = self.copying

    def start(self) -> WindowedState:
        return WindowedState()

    def held(self, frames: Tensor) -> Tensor:
        """Return what the analysis needs of `(n, 3, H, W)` frames."""
        return frames

    def analyse(self, state: WindowedState, shared: int) -> Estimate:
        """Estimate the window in `state`, whose last `shared` frames will be the next one's first."""
        video = state.frames[0] if len(state.frames) == 1 else torch.cat(state.frames)
        count, length = len(video), fixed_length(self.model) or len(video)
        fields = self.model(
            video[torch.arange(length, device=video.device).clamp(max=count - 1)] if length > count else video
        )
        if isinstance(fields, Tensor) or len(fields) != len(Result._fields) or len(fields[0]) != length:
            raise ValueError("expected a model that returns saliency, mask, boxes and confidence for each frame")
        return self.with_copies(estimate_from_result(Result(*fields)).rows(0, count), video)

    def with_copies(self, estimate: Estimate, video: Tensor) -> Estimate:
        if self.short_side is None:
            return estimate._replace(flow=None, camera=None)
        return estimate._replace(frames=working_copies(video, self.size, self.short_side, self.copying))

    def conclude(self, state: WindowedState, overlap: int = 0, ends: bool = False) -> Estimate:
        """Return the estimate of the frames that wait, of which the last `overlap` go on waiting.

        The next window begins afresh if this one `ends`.
        """
        count = state.context + state.waiting
        shared = 0 if ends else min(self.plan.context + self.plan.overlap, count)
        if state.provisional is not None and state.provisional.length == state.waiting:
            estimate = state.provisional  # No frame has come since.
        else:
            with self.guard.running():
                estimate = self.analyse(state, shared).rows(state.context, count)
                estimate = estimate if state.provisional is None else faded(state.provisional, estimate)
        state.provisional = estimate.rows(state.waiting - overlap, state.waiting, copied=True) if overlap else None
        state.frames, state.context, state.waiting = _last(state.frames, shared), shared - overlap, overlap
        if ends:
            state.window_state, state.resting = None, False
        return estimate._replace(shot=state.shot, provisional=overlap)

    def estimates(self, state: WindowedState, frames: Tensor | None) -> Iterator[Estimate]:
        if frames is None or len(frames) == 0:
            yield from [self.conclude(state, ends=frames is None)] if state.waiting else []
            return
        check_video(frames)
        with self.guard.running():
            frames = self.held(frames)
            state.last, cuts = self.cuts(state.last, frames, state.resting)
        first, start = state.taken, 0
        while start < len(frames):
            seam = state.taken in self.seams
            if seam or cuts[start]:
                yield from [self.conclude(state, ends=True)] if state.waiting else []
                state.frames, state.context, state.window_state = [], 0, None
                state.shot += not seam
            stop = min(start + self.plan.stride + self.plan.overlap - state.waiting, len(frames))
            stop = next((index for index in range(start + 1, stop) if cuts[index] or first + index in self.seams), stop)
            state.frames.append(frames[start:stop])
            state.taken, state.waiting, start = first + stop, state.waiting + stop - start, stop
            if state.waiting == self.plan.stride + self.plan.overlap:
                yield self.conclude(state, self.plan.overlap)

    def step(self, state: WindowedState, frames: Tensor | None) -> tuple[WindowedState, Iterator[Estimate]]:
        """Take the next frames, or None after the last. Read all the estimates that are due before the next step."""
        return state, self.estimates(state, frames)


class LongTermMethod(WindowedMethod):
    """Runs a `LongTermSaliency`, eager or scripted, which hands what it learned from one window to the next.

    Attributes:
        scout: finds later frames, if there are any.
        intake: gives only previews while nothing happens. It needs a plan with no context.
        stillness: tells which windows the model need not see. With None it sees all.
        refined: whether its refinement runs.
    """

    LARGE = 3  # A frame of more than this many times the working size is not held as it is,
    HELD = 2  # but at this many times, which leaves room to crop bars.

    scout: Lookahead | None = None
    buffer: FrameBuffer | None = None
    stillness: StillnessTest | None = None
    refined = True

    def held(self, frames: Tensor) -> Tensor:
        readable, side = as_kernel_input(frames, self.model.precision), self.model.short_side
        if min(frames.shape[2:]) <= self.LARGE * side:
            return readable
        small = resize(readable, *working_size(frames.shape[2], frames.shape[3], self.HELD * side))
        return small.mul_(255).round_().to(torch.uint8) if frames.dtype == torch.uint8 else small

    def rests(self, state: WindowedState, ahead: Tensor | None) -> bool:
        """Whether a window needs no analysis: nothing moves in it or after it, and no object waits."""
        if self.stillness is None or state.context + state.waiting < self.stillness.LEAST_FRAMES * (not state.resting):
            return False
        still = self.stillness(
            *(part[:: self.stillness.STRIDE] for part in state.frames), *([] if ahead is None else [ahead])
        )
        return still and (state.window_state is None or not bool((state.window_state.maps > 0.5).any()))

    def use_previews(self, buffer: FrameBuffer, state: WindowedState) -> None:
        """Ask for previews while nothing happens, and for a window's own frames once something does."""
        small = working_size(*self.size, StillnessTest.SHORT_SIDE)
        buffer.preview_size = small if state.resting and min(self.size) > self.model.short_side else None
        if not state.resting and any(part.shape[2:] == small != self.size for part in state.frames):
            state.frames = [self.held(buffer.again(state.taken - state.waiting, state.taken))]

    def analyse(self, state: WindowedState, shared: int) -> Estimate:
        ahead = self.scout.ahead(state.taken - 1, state.frames[-1][-1:]) if shared and self.scout else None
        state.resting = self.rests(state, ahead)
        if self.buffer is not None:
            self.use_previews(self.buffer, state)
        if state.resting:
            state.window_state, like = None, as_kernel_input(state.frames[0][:0], self.model.precision)
            return empty_estimate(
                state.context + state.waiting, self.size, like if like.is_floating_point() else like.float()
            )
        state.frames = [state.frames[0] if len(state.frames) == 1 else torch.cat(state.frames)]
        video = state.frames[0]
        if hasattr(self.model, "analyse_window"):
            maps, state.window_state = self.model.analyse_window(video, state.window_state, shared, ahead, self.refined)
        else:  # An export of 0.2.0 has another name for it, and keeps its flow to itself.
            found, state.window_state = self.model.sketch(video, state.window_state, shared, ahead, self.refined)
            maps = WindowMaps(found.maps, found.confidence, found.anchors, found.picture, None, None)
        return self.with_copies(window_estimate(maps, video.shape[2:], self.size), video)
