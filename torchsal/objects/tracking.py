"""Holding frames back until enough later ones are seen, and painting their ids."""

from dataclasses import dataclass, field
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..runtime.chunks import Chunk, Chunked
from ..vision.batched import grow
from ..vision.superpixels import paint
from .identities import Identities, KnownObjects, after_a_pause, nothing_known
from .pieces import Detections, joined


class IdMaps(NamedTuple):
    """The `(n, h, w)` int32 `ids` of some frames, on each object and just around it, and the `numbers` among them."""

    ids: Tensor
    numbers: list[int]


@dataclass
class TrackingState:
    """What is `known` from the frames that have their ids, how many of the shot's `done` so, and those `waiting`."""

    known: KnownObjects
    done: int = 0
    waiting: list[Detections] = field(default_factory=list)


class Tracking(Chunked):
    """Runs `identities` over the frames of one shot after another.

    Args:
        identities: on the device of the frames.
        delay: the frames that wait for later ones. At 0 it is causal.
    """

    RIM = 2  # Pixels around an object get its id too, since a full-size mask may reach there.
    LONGEST = 256  # The most frames that get their ids at once.

    def __init__(self, identities: Identities, delay: int) -> None:
        super().__init__()
        self.identities, self.delay = identities, delay

    def start(self, device: torch.device) -> TrackingState:
        return TrackingState(nothing_known(torch.zeros([], dtype=torch.long, device=device)))

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        ids = paint(chunk.rows["ids"], chunk.rows["labels"] + 1)[:, None]
        for _ in range(self.RIM):
            ids = torch.where(ids > 0, ids, grow(ids))
        return {"ids": ids[:, 0].int()}

    def named(self, state: TrackingState, found: Detections, due: int, ends: bool, last: bool) -> IdMaps:
        """Give the first `due` frames their ids. See `forward` for the rest."""
        ahead = len(found.labels) - due
        enough = state.done + len(found.labels) if ends else max(ahead, self.delay) + 1
        state.known, ids, numbers = self.identities(state.known, found, due, enough, ahead > 0 or not last)
        state.done += due
        rows = {"ids": F.pad(ids.float(), [1, 0]), "labels": found.labels[:due]}
        painted = self.in_chunks(Chunk(rows, {}, []), 1, found.labels.shape[1] * found.labels.shape[2])
        return IdMaps(painted["ids"], sorted(filter(None, numbers.tolist())))

    def forward(
        self, state: TrackingState, found: Detections | None, settled: int, ends: bool, last: bool = False
    ) -> list[IdMaps]:
        """Take the next frames, and return the ids of those that are due, in order.

        Args:
            state: is brought up to date.
            found: of which only the first `settled` count. The others are a first look at frames that will come again.
            settled: see `found`.
            ends: whether all frames are due, since nothing follows them closely.
            last: whether nothing follows them at all, so that the state is of no more use.
        """
        parts = state.waiting if found is None else [*state.waiting, found]
        count = sum(len(part.labels) for part in state.waiting) + settled
        due = count if ends else max(count - self.delay, 0)
        if due == 0:
            state.waiting = parts if found is None else [*state.waiting, found.rows(0, settled)]
            return []
        every, results = joined(parts), []
        total = len(every.labels)
        for start in range(0, due, self.LONGEST):
            length = min(self.LONGEST, due - start)
            stop = min(start + length + max(self.delay, total - due), total)
            some = every if stop - start == total else every.rows(start, stop)
            results.append(self.named(state, some, length, ends and stop == total, last))
        state.waiting = [Detections(*(one.clone() for one in every.rows(due, count)))] if due < count else []
        return results

    def pause(self, state: TrackingState, frames: int) -> None:
        """Pass over `frames` that show nothing. None may be waiting."""
        state.known, state.done = after_a_pause(state.known, frames), state.done + frames

    def cut(self, state: TrackingState) -> None:
        """Begin a new shot, which shares no id with the last. No frame may be waiting."""
        state.known, state.done = nothing_known(state.known.issued), 0
