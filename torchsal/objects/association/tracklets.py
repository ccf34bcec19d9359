"""The association's table of rows, the memory that one window hands to the next, and averages along tracks.

The table has a row for each remembered track, and then one for each detection of the window. A track or tracklet is
named by the index of its first row. Positions are on the ground: the camera's motion is taken out.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ...ops import region_sums
from ...ops.track_states import COLUMNS, EMBEDDING, as_state

DECAY_RATES = (0.5, 0.15, 0.01)
"""How fast a row's weight decays, per frame, in a track's recent, longer and lifelong average."""
CONFIRMED_WEIGHT = 3.0
"""A track of at least this weight is confirmed, and not a fragment. A frame with a perfect box weighs 1."""
NEIGHBOURS = 6
"""How many of the nearest other detections in its frame each row describes."""
NO_FRAME = -(2**20)
"""The frame number of a row that is padding."""


class TrackRows(NamedTuple):
    """`R` rows. Each is a detection, or the end of a track from earlier frames.

    Attributes:
        frames: `(R,)` each row's frame. Those before the window are negative, and padding has `NO_FRAME`.
        states: `(R, 4, .)` each row's `State`, and the three averages from there back along its track.
        neighbours: `(R, NEIGHBOURS, .)` the offset and the embedding of the row's nearest detections, nearest first.
    """

    frames: Tensor
    states: Tensor
    neighbours: Tensor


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
        """Return the memory `frames` frames later, by when the ground has moved on the screen by `shift`."""
        states = self.rows.states.clone()
        frame, time, centre, *_ = as_state(states)
        frame -= frames
        time -= frames
        if shift is not None:
            centre += shift
        rows = self.rows._replace(frames=(self.rows.frames - frames).clamp_(min=NO_FRAME), states=states)
        return self._replace(rows=rows, first_frames=self.first_frames - frames, time=self.time - frames)


def describe_neighbours(states: Tensor, is_padding: Tensor) -> Tensor:
    """Return `TrackRows.neighbours` as `(T, D, NEIGHBOURS, .)` for `(T, D, .)` states. Padding counts as far away."""
    state = as_state(states[:, :, None])
    offsets = (state.centre.transpose(1, 2) - state.centre) / state.log_size.mean(3, keepdim=True).exp_()
    distances = torch.linalg.vector_norm(offsets, dim=3, keepdim=True)
    distances.masked_fill_(is_padding[:, None, :, None], torch.inf)
    distances, nearest = (field[:, :, 1:] for field in distances.topk(NEIGHBOURS + 1, 2, largest=False))
    embeddings = state.embedding.transpose(1, 2).take_along_dim(nearest, 2)
    return torch.cat([offsets.take_along_dim(nearest, 2).asinh_(), embeddings], 3).masked_fill_(distances.isinf(), 9)


def detection_rows(states: Tensor, is_padding: Tensor) -> TrackRows:
    """Return the `T * D` rows for the `(T, D, .)` states of a window's detections."""
    frames = states[..., 0].long().masked_fill_(is_padding, NO_FRAME).flatten()
    with_averages = states.view(len(frames), 1, -1).expand(-1, 1 + len(DECAY_RATES), -1)
    return TrackRows(frames, with_averages, describe_neighbours(states, is_padding).flatten(0, 1))


def first_rows(previous: Tensor, max_links: int) -> Tensor:
    """Return each row's track, by following `previous` for up to `max_links`. A first row points to itself."""
    for _ in range(max_links.bit_length()):
        previous = previous[previous]
    return previous


def last_rows(tracks: Tensor, is_counted: Tensor | None = None) -> Tensor:
    """Return `(R,)`: at the index of each track, its last row, or the last one that `is_counted`."""
    rows = torch.arange(len(tracks), device=tracks.device)
    return rows.scatter_reduce(0, tracks, rows if is_counted is None else rows * is_counted, "amax")


def group_sums(values: Tensor, groups: Tensor, count: int) -> Tensor:
    """Sum `(..., R, C)` values by their `(R,)` groups into `(..., count, C)`, in the same order on every run."""
    if values.is_cpu:  # There `index_add` keeps its order, and is much quicker.
        sums = values.new_zeros(*values.shape[:-2], count + 1, values.shape[-1])
        return sums.index_add_(-2, groups + 1, values)[..., 1:, :]
    planes = values.mT.reshape(1, -1, 1, len(groups))
    sums = region_sums(planes, groups.int().view(1, 1, -1), count)[..., :-3]  # Without x, y and area.
    return sums.view(count, *values.shape[:-2], -1).movedim(0, -2)


def average_states(states: Tensor, tracks: Tensor, ends: Tensor, decay_rates: Tensor) -> Tensor:
    """Return `(..., R, 4, .)`: at the index of each track, the state at one of its ends and three averages from there.

    `ends`, `(..., R)`, has that end's row at the index of each track. `decay_rates` are `DECAY_RATES` on the device.
    """
    current, averages = states.tensor_split([1], 1)
    values, weights = averages.tensor_split([-1], 2)
    times = as_state(current).time
    weights = weights * ((times[ends[..., tracks]] - times).abs_() * -decay_rates[:, None]).exp_()
    sums = group_sums(torch.cat([weights * values, weights], -1).flatten(-2), tracks, len(tracks))
    sums, weights = sums.unflatten(-1, [len(DECAY_RATES), -1]).tensor_split([-1], -1)
    return torch.cat([current[ends], torch.cat([sums / (weights + 1e-12), weights], -1)], -2)
