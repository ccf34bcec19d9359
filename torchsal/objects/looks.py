"""An object's own patterns, and how well they match a frame's pieces."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch

from ..ops import distances, topology_cost
from .pieces import Pieces

CONSTRAINTS = 3


class Look(NamedTuple):
    """An object as one frame showed it, in `P` patterns.

    Attributes:
        offsets: `(P, 2)` from its centre.
        areas: `(P,)`, which sum to the object's.
        features: `(P, 4, 5)`, a piece's colours and then those of its constraints.
        side: the distance between neighbouring patterns.
    """

    offsets: np.ndarray
    areas: np.ndarray
    features: np.ndarray
    side: float

    @property
    def area(self) -> float:
        return float(self.areas.sum())

    @property
    def size(self) -> float:
        return self.area**0.5


def centre_of(pieces: Pieces, members: np.ndarray) -> np.ndarray:
    return pieces.areas[members] @ pieces.places[members] / pieces.areas[members].sum()


def look_of(pieces: Pieces, members: np.ndarray, most: int = 160) -> Look:
    """Describe the pieces whose numbers are `members`, by `most` patterns or fewer."""
    areas = pieces.areas[members]
    side, chosen, weights = float(areas @ pieces.sides[members] / areas.sum()), members, areas
    if len(members) > most:
        marks = (np.arange(most) + 0.5) * areas.sum() / most
        chosen, weights = (
            members[np.searchsorted(areas.cumsum(), marks)],
            np.full(most, areas.sum() / most, areas.dtype),
        )
        side = max(side, float(weights[0]) ** 0.5)
    parts = np.column_stack([chosen, pieces.rings[chosen, :CONSTRAINTS]])
    return Look(pieces.places[chosen] - centre_of(pieces, members), weights, pieces.colours[parts], side)


def apart(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the `(N, M)` distances between `(N, 2)` and `(M, 2)` places."""
    across, down = first[:, :1] - second[:, 0], first[:, 1:] - second[:, 1]
    return np.sqrt(across * across + down * down)


@dataclass(frozen=True)
class Matching:
    """Eq. 4 between pieces and patterns.

    Attributes:
        appearance: the weight of the distance between their colours.
        topology: that of the cheapest way to find a pattern's constraints in a piece's ring. 0 leaves it out.
    """

    appearance: float = 10.0
    topology: float = 3.0

    def costs(self, pieces: Pieces, members: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Return the `(n, P)` costs between the pieces `members` and the patterns of `(P, 4, 5)` features."""
        used, inverse = np.unique(np.column_stack([members, pieces.rings[members]]), return_inverse=True)
        rings = torch.from_numpy(inverse.reshape(1, len(members), -1).astype(np.int32))
        parts = torch.from_numpy(features).transpose(0, 1).flatten(0, 1)
        unlike = distances(torch.from_numpy(pieces.colours[used])[None], parts[None]).unflatten(2, [-1, len(features)])
        costs = self.appearance * unlike[0, rings[0, :, 0], 0]
        if self.topology > 0:
            around = rings[:, :, 1:]
            costs += self.topology * topology_cost(unlike[:, :, 1:], around, unlike.new_ones(around.shape), 0.0)[0]
        return np.from_dlpack(costs)
