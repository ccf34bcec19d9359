"""How two tracked objects relate: the features from which the association's scores are computed."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .dispatch import operator
from .signature import floats, int64

EMBEDDING = 16
"""The length of the vector that the detector gives for an object's appearance."""
COLUMNS = 45
"""The length of a `State`."""


class State(NamedTuple):
    """The columns that describe an object in one frame, or on average over some. Lengths are in the detector's cells.

    Attributes:
        frame: the frame's number.
        time: the number of the latest frame in which the picture changed.
        centre: x and y of its whole box.
        log_size: the logarithms of that box's width and height.
        ahead: its velocity, by the flow to the next frame and without the camera's motion.
        behind: its velocity, by the flow to the previous frame and without the camera's motion.
        traits: its confidences, area and surroundings, each about 1 in size. `decode_states` lists them.
        embedding: its appearance, of length 1 or less.
        colours: three numbers for the colour of its top, three for its middle and three for its bottom.
        weight: how much all this rests on. A frame with a perfect box counts as 1.
    """

    frame: Tensor
    time: Tensor
    centre: Tensor
    log_size: Tensor
    ahead: Tensor
    behind: Tensor
    traits: Tensor
    embedding: Tensor
    colours: Tensor
    weight: Tensor


PLACE = slice(2, 6)
"""The columns of the centre and the logarithmic size."""
RELATIONS = 149
"""The number of features of a pair."""


def as_state(table: Tensor) -> State:
    """Return views of the columns of a `(..., COLUMNS)` table."""
    frame, time, centre, log_size, ahead, behind, traits, embedding, colours, weight = table.split(
        [1, 1, 2, 2, 2, 2, 9, 16, 9, 1], -1
    )
    return State(frame, time, centre, log_size, ahead, behind, traits, embedding, colours, weight)


def _length(vectors: Tensor) -> Tensor:
    return torch.linalg.vector_norm(vectors, dim=-1)


def _velocities(state: State, by_flow: Tensor) -> Tensor:
    """Return `(P, 4, 2)`: two from how the three averages differ, and the own and the longer one `by_flow`."""
    elapsed, moved = state.time[:, 1:].diff(dim=1), state.centre[:, 1:].diff(dim=1)
    return torch.cat([moved * elapsed / (elapsed.square() + 0.1), by_flow[:, ::2]], 1)


def _motion_features(first: State, second: State) -> list[Tensor]:
    """How well each one's motion leads to the other. Lengths are in the two objects' own widths and heights."""
    size = torch.maximum(first.log_size, second.log_size)[:, 2:3].exp()
    elapsed, shift = second.time - first.time, (second.centre - first.centre) / size
    before, after = _velocities(first, first.ahead) / size, _velocities(second, second.behind) / size
    velocities = torch.cat([before, after, torch.zeros_like(size)], 1)
    misses = shift[:, :3, None] - elapsed[:, :3, None] * velocities[:, None]
    ways = torch.cat([before, after, shift[:, :1] / elapsed[:, :1].clamp(min=1)], 1)
    headings = ways / (_length(ways)[..., None] + 0.01)
    lengths = [
        3 * _length(misses).flatten(1),
        30 * _length(ways),
        30 * _length(after - before),
        3 * shift[:, 0].abs(),
        3 * (shift[:, 0] - shift[:, 3]).abs(),
        elapsed[:, ::3, 0].abs(),
        (second.frame - first.frame)[:, 0].abs(),
    ]
    return [torch.cat(lengths, 1).log1p(), (headings[:, [0, 2, 8]] @ headings.mT).flatten(1)]


def _overlap_features(first: State, second: State) -> list[Tensor]:
    """The share of each one's box that lies in the other's, and how much lower the second one's bottom is."""
    half, other = first.log_size[:, 0].exp() / 2, second.log_size[:, 0].exp() / 2
    shift = (second.centre - first.centre)[:, 0]
    shared = (torch.minimum(half, shift + other) - torch.maximum(-half, shift - other)).clamp(min=0).prod(1) / 4
    lower = (shift + other - half)[:, 1] / torch.maximum(half, other)[:, 1]
    return [torch.stack([2 * shared / half.prod(1), 2 * shared / other.prod(1), (3 * lower).clamp(-2, 2)], 1)]


def _appearance_features(first: State, second: State) -> list[Tensor]:
    """How they differ in appearance: average by average, and each one's own frame against the other's whole life."""
    ours, theirs = [0, 1, 2, 3, 0, 3], [0, 1, 2, 3, 3, 0]
    one, other = F.normalize(first.embedding, dim=2, eps=1e-6), F.normalize(second.embedding, dim=2, eps=1e-6)
    unlike = [_length(one[:, ours] - other[:, theirs]), _length(first.colours[:, ours] - second.colours[:, theirs])]
    return [(torch.cat(unlike, 1) + 0.1).log() + 0.5, 3 * (second.log_size - first.log_size).flatten(1)]


def _object_features(state: State) -> list[Tensor]:
    """The features of one object by itself: its size, traits and weight, and how steady its embedding is."""
    size_and_traits = torch.cat([state.log_size / 2, state.traits], 2)[:, ::3].flatten(1)
    return [size_and_traits, 3 * _length(state.embedding[:, 3:]) - 2, state.weight[:, 1:, 0].log1p()]


def relations_reference(states: Tensor, first: Tensor, second: Tensor) -> Tensor:
    one, other = as_state(states[first.clamp(0, len(states) - 1)]), as_state(states[second.clamp(0, len(states) - 1)])
    features = _motion_features(one, other) + _overlap_features(one, other) + _appearance_features(one, other)
    features += _object_features(one) + _object_features(other)
    return torch.cat(features, 1).clamp(-8, 8)


@operator(
    relations_reference,
    lambda states, first, _: states.new_empty(first.shape[0], RELATIONS),
    states=floats(f"N 4 {COLUMNS}"),
    first=int64("P"),
    second=int64("P"),
)
def relations(states: Tensor, first: Tensor, second: Tensor) -> Tensor:
    """Return the `(P, RELATIONS)` features of the pairs of rows `first` and `second`, both `(P,)` int64.

    `states` is `(N, 4, COLUMNS)`: for each row, its own `State` and a recent, a longer and a lifelong average. The
    features tell how well each one's motion leads to the other, how they overlap, how unlike they look, and what is
    known of each by itself. None is beyond 8 in size. A row out of range gives the nearest one in range.

    Example:
        >>> relations(torch.rand(5, 4, COLUMNS), torch.tensor([0, 0, 1]), torch.tensor([2, 3, 4])).shape
        torch.Size([3, 149])
    """
    return torch.ops.torchsal.relations(states, first, second)
