"""Running an online tracker frame by frame."""

from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from ..vision.estimates import Estimate, WorkingCopies
from ..vision.frames import as_kernel_input
from ..vision.shots import CutScore
from .adapter import TrackerStep
from .carrying import CarryForward


@dataclass
class CausalState:
    """What a stream carries from frame to frame, with the `tracker`'s own state.

    Attributes:
        shot: the number of cuts so far.
        restarts: how often the tracker has started anew by itself since the last seam.
        last_frame: the last frame that the tracker saw.
        last_estimate: that frame's, but with the latest box.
        carried: how many frames have come since.
    """

    tracker: Any = None
    frame_count: int = 0
    last_frame: Tensor | None = None
    last_estimate: Estimate | None = None
    carried: int = 0
    shot: int = 0
    restarts: int = 0


@dataclass
class CausalEstimator:
    """Gives each frame its estimate at once.

    Attributes:
        cut_score: tells a cut from a switch to or from night mode. The tracker starts anew at both.
        seams: as in `stream`.
        copies: makes each estimate's `frames`, if objects are wanted.
        stride: the tracker sees one frame in this many, and any that follows a cut or a seam.
        carry: gives the other frames their estimates, if there are any.
    """

    tracker_step: TrackerStep
    cut_score: CutScore
    seams: Container[int]
    copies: WorkingCopies | None
    stride: int
    carry: CarryForward | None

    def start(self) -> CausalState:
        return CausalState()

    def may_carry(self, state: CausalState, frame: Tensor) -> bool:
        if state.last_frame is None or state.carried + 1 >= self.stride or state.frame_count in self.seams:
            return False
        pair = (self.cut_score.thumbnail(as_kernel_input(image, image)) for image in (frame, state.last_frame))
        return bool(self.cut_score(*pair) < self.cut_score.CUT[0])

    def track(self, state: CausalState, frame: Tensor) -> Estimate:
        if state.frame_count in self.seams:
            state.tracker, state.restarts = None, 0
        state.tracker, estimate = self.tracker_step(state.tracker, frame)
        if estimate.shot > state.restarts and state.last_frame is not None:
            pair = (as_kernel_input(image, image) for image in (frame, state.last_frame))
            is_night_switch = all(self.cut_score.compare_appearance(*pair))
            state.shot += not is_night_switch
        state.last_frame, state.last_estimate, state.restarts, state.carried = frame, estimate, estimate.shot, 0
        return estimate

    def step(self, state: CausalState, frames: Tensor | None) -> Iterator[Estimate]:
        """Take the next frames, or None after the last. Read all their estimates before the next step."""
        for frame in () if frames is None else frames[:, None]:
            if self.carry is not None and self.may_carry(state, frame):
                assert state.last_estimate is not None
                estimate, state.carried = self.carry(state.last_frame, state.last_estimate, frame), state.carried + 1
                state.last_estimate = state.last_estimate._replace(boxes=estimate.boxes)
            else:
                estimate = self.track(state, frame)
            state.frame_count += 1
            yield estimate._replace(shot=state.shot, frames=self.copies(frame) if self.copies else None)
