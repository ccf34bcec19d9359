"""A window's detections and the objects of earlier frames as one table of rows, and averages over chains of rows.

A chain goes by the index of its first row. Places are on the ground, which does not move with the camera.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops import region_sums
from ..ops.track_states import as_state

FADING = (0.5, 0.15, 0.01)
"""Each chain has a recent, a longer and a lifelong average. A row's weight in them fades at these rates a frame."""
FIRM = 3.0
"""The least weight of a chain that is more than a fragment."""
NEIGHBOURS = 6
"""The nearest other detections of a frame that each row describes."""
NEVER = -(2**20)
"""The frame of a row that is padding."""


class Rows(NamedTuple):
    """`R` rows. Each is a detection, or the end of a track from earlier frames.

    Attributes:
        frames: `(R,)` its frame. Those before the window are negative, and padding has `NEVER`.
        states: `(R, 4, .)` its own `State`, and the three averages from there back along its chain.
        neighbours: `(R, NEIGHBOURS, .)` where each lies from it, and that one's embedding.
    """

    frames: Tensor
    states: Tensor
    neighbours: Tensor


def neighbours_of(states: Tensor, is_missing: Tensor) -> Tensor:
    """Return `(T, D, NEIGHBOURS, .)` for `(T, D, .)` detections, nearest first. One that is missing is far off."""
    state = as_state(states[:, :, None])
    offsets = (state.centre.transpose(1, 2) - state.centre) / state.log_size.mean(3, keepdim=True).exp_()
    distances = torch.linalg.vector_norm(offsets, dim=3, keepdim=True)
    distances.masked_fill_(is_missing[:, None, :, None], torch.inf)
    nearness, nearest = (field[:, :, 1:] for field in distances.topk(NEIGHBOURS + 1, 2, largest=False))
    looks = state.embedding.transpose(1, 2).take_along_dim(nearest, 2)
    return torch.cat([offsets.take_along_dim(nearest, 2).asinh_(), looks], 3).masked_fill_(nearness.isinf(), 9)


def rows_of_detections(states: Tensor, is_missing: Tensor) -> Rows:
    """Return the `T * D` rows of `(T, D, .)` detections. Padding `is_missing`."""
    frames = states[..., 0].long().masked_fill_(is_missing, NEVER).flatten()
    own = states.view(len(frames), 1, -1).expand(-1, 1 + len(FADING), -1)
    return Rows(frames, own, neighbours_of(states, is_missing).flatten(0, 1))


def first_rows(previous: Tensor, longest: int) -> Tensor:
    """Return each row's chain, of up to `longest` links. A first row is its own `previous` one."""
    for _ in range(longest.bit_length()):
        previous = previous[previous]
    return previous


def last_rows(chains: Tensor, counted: Tensor | None = None) -> Tensor:
    """Return, at the index of each chain, the last of its rows, or of those that are `counted`."""
    rows = torch.arange(len(chains), device=chains.device)
    return rows.scatter_reduce(0, chains, rows if counted is None else rows * counted, "amax")


def chain_sums(values: Tensor, chains: Tensor, count: int) -> Tensor:
    """Sum `(..., R, C)` values over the rows of each of `count` chains, in the same order on every run."""
    planes = values.mT.reshape(1, -1, 1, len(chains))
    sums = region_sums(planes, chains.int().view(1, 1, -1), count)[..., :-3]
    return sums.view(count, *values.shape[:-2], -1).movedim(0, -2)


def averaged(states: Tensor, chains: Tensor, ends: Tensor, fading: Tensor) -> Tensor:
    """Return `(..., R, 4, .)`: at the index of each chain, the state of its end, and the averages from there.

    `states` are the rows'. `ends` is `(..., R)`, and has the row of that end at the same index. `fading` is `FADING`.
    """
    own, averages = states.tensor_split([1], 1)
    (values, weights), times = averages.tensor_split([-1], 2), as_state(own).time
    weights = weights * ((times[ends[..., chains]] - times).abs_() * -fading[:, None]).exp_()
    sums = chain_sums(torch.cat([weights * values, weights], -1).flatten(-2), chains, len(chains))
    sums, weights = sums.unflatten(-1, [len(FADING), -1]).tensor_split([-1], -1)
    return torch.cat([own[ends], torch.cat([sums / (weights + 1e-12), weights], -1)], -2)
