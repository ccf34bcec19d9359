"""Running a tracker frame by frame."""

import copy
from collections.abc import Container, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ..result import Result
from ..runtime.helpers import configured_like
from ..vision.estimates import Estimate, estimate_from_result, working_copies
from ..vision.frames import ResizeToBytes, as_kernel_input
from ..vision.shots import CutScore


@dataclass
class CausalState:
    """What a tracker's stream carries from frame to frame.

    Attributes:
        tracker: the tracker's own state.
        taken: the frames so far.
        last: the latest.
        shot: the cuts among them.
        restarts: the cuts that the tracker has counted since the last seam.
    """

    tracker: Any = None
    taken: int = 0
    last: Tensor | None = None
    shot: int = 0
    restarts: int = 0


class CausalMethod:
    """Runs a `KeyObjectTracker`, eager or exported. The other arguments are as in `WindowedMethod`."""

    def __init__(self, model: Any, seams: Container[int], short_side: int | None) -> None:
        self.model, self.seams, self.short_side = model, seams, short_side
        self.copying, self.cut_score = configured_like(model, ResizeToBytes()), configured_like(model, CutScore())

    def start(self) -> CausalState:
        return CausalState()

    def advance(self, state: Any, frames: Tensor) -> tuple[Any, Estimate]:
        if not isinstance(self.model, torch.jit.ScriptModule):
            return self.model.estimate(state, frames)
        if state is None:  # An export keeps its state, so each stream has a copy.
            state = copy.deepcopy(self.model)
            state.reset()
        return state, estimate_from_result(Result(*(field[None] for field in state.step(frames[0]))))._replace(
            shot=state.shot
        )

    def estimates(self, state: CausalState, frames: Tensor | None) -> Iterator[Estimate]:
        for frame in () if frames is None else frames[:, None]:
            if state.taken in self.seams:
                state.tracker, state.restarts = None, 0
            state.tracker, estimate = self.advance(state.tracker, frame)
            if estimate.shot > state.restarts and state.last is not None:
                pair = (as_kernel_input(one, one) for one in (frame, state.last))
                state.shot += not all(self.cut_score.compare_looks(*pair))  # The tracker starts anew there, too.
            state.taken, state.last, state.restarts = state.taken + 1, frame, estimate.shot
            copies = None
            if self.short_side is not None:
                copies = working_copies(frame, frame.shape[2:], self.short_side, self.copying)
            yield estimate._replace(shot=state.shot, frames=copies)

    def step(self, state: CausalState, frames: Tensor | None) -> tuple[CausalState, Iterator[Estimate]]:
        """Take the next frames, or None after the last. Read all their estimates before the next step."""
        return state, self.estimates(state, frames)
