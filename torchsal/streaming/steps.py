"""Runs a tracker frame by frame."""

import copy
from collections.abc import Container, Iterable, Iterator
from typing import Any

from torch import Tensor

from ..online.tracker import KeyObjectTracker
from ..result import Result
from ..runtime.stage import Stage
from ..vision.drafts import Draft, finished, helping, with_copies


class _Exported:
    """Gives an exported tracker the `draft` of a `KeyObjectTracker`. It keeps its state, so a stream needs a copy."""

    def __init__(self, exported: Any) -> None:
        self.tracker = copy.deepcopy(exported)

    def draft(self, state: Any, frames: Tensor) -> tuple[Any, Draft]:
        if state is None:
            self.tracker.reset()
        result = self.tracker.step(frames[0])
        return self.tracker, finished(Result(*(field[None] for field in result)), self.tracker.shot)


def stepped(model: Any, batches: Iterable[Tensor], seams: Container[int], copies: int | None) -> Iterator[Draft]:
    """Yield the draft of each batch of one frame before the next is read. `copies` is as in `Windows`."""
    tracker = model if isinstance(model, KeyObjectTracker) else _Exported(model)
    guard, state, earlier, shot = helping(model, Stage()), None, 0, 0
    for index, frames in enumerate(batches):
        if index in seams:
            state, earlier = None, shot
        state, draft = tracker.draft(state, frames)
        shot = earlier + draft.shot
        with guard.running():
            draft = with_copies(draft._replace(shot=shot), frames, copies)
        yield draft
