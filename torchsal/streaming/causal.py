"""Running an online tracker frame by frame."""

from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from ..vision.estimates import Estimate, WorkingCopies
from ..vision.frames import as_kernel_input
from ..vision.shots import CutScore
from .adapter import TrackerStep


@dataclass
class CausalState:
    """What a stream carries from frame to frame, with the `tracker`'s own state.

    Attributes:
        shot: the number of cuts so far.
        restarts: how often the tracker has started anew by itself since the last seam.
    """

    tracker: Any = None
    frame_count: int = 0
    last_frame: Tensor | None = None
    shot: int = 0
    restarts: int = 0


@dataclass
class CausalEstimator:
    """Gives each frame its estimate at once.

    Attributes:
        cut_score: tells a cut from a switch to or from night mode. The tracker starts anew at both.
        seams: as in `stream`.
        copies: makes each estimate's `frames`, if objects are wanted.
    """

    tracker_step: TrackerStep
    cut_score: CutScore
    seams: Container[int]
    copies: WorkingCopies | None

    def start(self) -> CausalState:
        return CausalState()

    def step(self, state: CausalState, frames: Tensor | None) -> Iterator[Estimate]:
        """Take the next frames, or None after the last. Read all their estimates before the next step."""
        for frame in () if frames is None else frames[:, None]:
            if state.frame_count in self.seams:
                state.tracker, state.restarts = None, 0
            state.tracker, estimate = self.tracker_step(state.tracker, frame)
            if estimate.shot > state.restarts and state.last_frame is not None:
                pair = (as_kernel_input(image, image) for image in (frame, state.last_frame))
                is_night_switch = all(self.cut_score.compare_appearance(*pair))
                state.shot += not is_night_switch
            state.frame_count, state.last_frame, state.restarts = state.frame_count + 1, frame, estimate.shot
            yield estimate._replace(shot=state.shot, frames=self.copies(frame) if self.copies else None)
