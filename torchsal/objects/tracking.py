"""Holding frames back until enough later ones are seen, and painting their ids."""

from dataclasses import dataclass, field

import torch

from ..runtime.stage import Stage
from .detections import Detections, joined
from .identities import Association, IdMaps, MinimumSize, TrackMemory, frames_later, no_memory


@dataclass
class TrackingState:
    """The `memory` of the frames that have their ids, and those that are `waiting` for them."""

    memory: TrackMemory
    waiting: list[Detections] = field(default_factory=list)


class WindowedTracker(Stage):
    """Runs `identities` over the frames of one shot after another.

    Args:
        identities: on the device of the frames.
        delay: the later frames that are seen before one gets its ids, if there are so many. At 0 it is causal.
        least: what an object must reach.
    """

    LONGEST = 256  # The most frames that get their ids at once.

    def __init__(self, identities: Association, delay: int, least: MinimumSize) -> None:
        super().__init__()
        self.identities, self.delay, self.least = identities, delay, least

    def start(self, device: torch.device) -> TrackingState:
        return TrackingState(no_memory(torch.zeros([], dtype=torch.long, device=device)))

    def forward(
        self, state: TrackingState, found: Detections | None, settled: int, held: int, last: bool = False
    ) -> list[IdMaps]:
        """Take the next frames, and return the ids of those that are due, in order.

        Args:
            state: is brought up to date.
            found: of which only the first `settled` count. The others are a first look at frames that will come again.
            settled: see `found`.
            held: how many of the last settled frames go on waiting.
            last: whether nothing follows them at all, so that the state is of no more use.
        """
        parts = state.waiting if found is None else [*state.waiting, found]
        count = sum(len(part.labels) for part in state.waiting) + settled
        due = max(count - held, 0)
        if due == 0:
            state.waiting = parts if found is None else [*state.waiting, found.frames(0, settled)]
            return []
        every, results = joined(parts), []
        total = len(every.labels)
        for start in range(0, due, self.LONGEST):
            length = min(self.LONGEST, due - start)
            stop = min(start + length + max(self.delay, total - due), total)
            some = every if stop - start == total else every.frames(start, stop)
            goes_on = start + length < total or not last
            state.memory, named = self.identities(state.memory, some, length, goes_on, self.least)
            results.append(named)
        state.waiting = [Detections(*(one.clone() for one in every.frames(due, count)))] if due < count else []
        return results

    def pause(self, state: TrackingState, frames: int) -> None:
        """Pass over `frames` that show nothing. None may be waiting."""
        state.memory = frames_later(state.memory, frames)

    def cut(self, state: TrackingState) -> None:
        """Begin a new shot, which shares no id with the last. No frame may be waiting."""
        state.memory = no_memory(state.memory.issued)
