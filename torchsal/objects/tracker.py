"""Running the association over a stream, in windows that look some frames ahead."""

from dataclasses import dataclass, field

import torch

from ..runtime.stage import Stage
from .association.memory import TrackMemory
from .association.model import Association
from .detections import Detections, concat_detections
from .id_maps import IdMaps, MinimumSize


@dataclass
class TrackingState:
    """The `memory` of the frames that have their ids, and the detections of those that are `waiting` for them."""

    memory: TrackMemory
    waiting: list[Detections] = field(default_factory=list)


class WindowedTracker(Stage):
    """Runs an `association` over the detections of one shot after another.

    Args:
        association: on the device of the frames.
        delay: how many later frames are seen before one gets its ids, if there are so many. At 0 it is causal.
        minimum: the size that an object needs to get an id.
    """

    MAX_STRIDE = 256  # The most frames that get their ids at once.

    def __init__(self, association: Association, delay: int, minimum: MinimumSize) -> None:
        super().__init__()
        self.association, self.delay, self.minimum = association, delay, minimum

    def start(self, device: torch.device) -> TrackingState:
        return TrackingState(TrackMemory.empty(torch.zeros([], dtype=torch.long, device=device)))

    def forward(
        self, state: TrackingState, detections: Detections | None, settled: int, held: int, is_last: bool = False
    ) -> list[IdMaps]:
        """Take the next frames' detections, and return the ids of the frames that need wait no longer, in order.

        Args:
            state: is updated in place.
            detections: those of the next frames, or None if there are none.
            settled: how many of those frames are final. The others are a preview of frames that will come again.
            held: how many of the latest final frames go on waiting.
            is_last: whether the clip ends here, so that the state is of no more use.
        """
        parts = state.waiting if detections is None else [*state.waiting, detections]
        final = sum(len(part.labels) for part in state.waiting) + settled
        ready = max(final - held, 0)
        if ready == 0:
            state.waiting = parts if detections is None else [*state.waiting, detections.slice_frames(0, settled)]
            return []
        pending, id_maps = concat_detections(parts), []
        total = len(pending.labels)
        for start in range(0, ready, self.MAX_STRIDE):
            stride = min(self.MAX_STRIDE, ready - start)
            stop = min(start + stride + max(self.delay, total - ready), total)
            window = pending if stop - start == total else pending.slice_frames(start, stop)
            has_more = start + stride < total or not is_last
            state.memory, ids = self.association(state.memory, window, stride, has_more, self.minimum)
            id_maps.append(ids)
        state.waiting = [Detections(*map(torch.clone, pending.slice_frames(ready, final)))] if ready < final else []
        return id_maps

    def pause(self, state: TrackingState, frames: int) -> None:
        """Skip `frames` that show nothing. No frame may be waiting."""
        state.memory = state.memory.advance(frames)

    def cut(self, state: TrackingState) -> None:
        """Begin a new shot, which shares no id with the last. No frame may be waiting."""
        state.memory = TrackMemory.empty(state.memory.last_id)
