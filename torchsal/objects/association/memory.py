"""The tracks that one window hands to the next."""

from typing import NamedTuple

import torch
from torch import Tensor

from ...ops.track_states import COLUMNS, EMBEDDING, as_state
from .tracklets import DECAY_RATES, NEIGHBOURS, NO_FRAME, TrackRows


class TrackMemory(NamedTuple):
    """The `K` latest tracks of the frames that have their ids. Frames count from the first one that has none yet.

    Attributes:
        rows: the last row of each track.
        ids: `(K,)` each track's id, or 0 if it has none yet.
        first_frames: `(K,)` the frame in which its object began.
        longest_sides: `(K,)` the longest side, in cells, that its object's box has had. Only for `MinimumSize.side`.
        time: `(1,)` the time of the last frame, as in `State`.
        last_id: the largest id so far, as a scalar.
    """

    rows: TrackRows
    ids: Tensor
    first_frames: Tensor
    longest_sides: Tensor
    time: Tensor
    last_id: Tensor

    @classmethod
    def empty(cls, last_id: Tensor) -> "TrackMemory":
        """Return the memory at the start of a shot, whose ids go on from `last_id`."""
        integers, floats = last_id.new_zeros(0), torch.zeros(0, device=last_id.device)
        states, neighbours = floats.view(0, 1 + len(DECAY_RATES), COLUMNS), floats.view(0, NEIGHBOURS, 2 + EMBEDDING)
        rows = TrackRows(integers, states, neighbours)
        return cls(rows, integers, integers, floats, last_id.new_full([1], -1), last_id)

    def advance(self, frames: int, shift: Tensor | None = None) -> "TrackMemory":
        """Return the memory after so many more `frames`, in which the ground has moved on the screen by `shift`."""
        states = self.rows.states.clone()
        frame, time, centre, *_ = as_state(states)
        frame -= frames
        time -= frames
        if shift is not None:
            centre += shift
        rows = self.rows._replace(frames=(self.rows.frames - frames).clamp_(min=NO_FRAME), states=states)
        return self._replace(rows=rows, first_frames=self.first_frames - frames, time=self.time - frames)
