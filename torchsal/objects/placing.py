"""Moving each track to where its patterns fit, and saying how well it then explains each piece."""

from typing import NamedTuple

import numpy as np

from .looks import Matching, apart
from .pieces import Pieces
from .tracks import Track

FAR = 1e3
"""The cost and the gap of a piece that is out of a track's reach."""


class Fit(NamedTuple):
    """`K` tracks against `N` pieces.

    Attributes:
        costs: `(K, N)` of the best pattern, by look, place and motion.
        covers: `(K, N)` bool, whether a pattern lies on the piece.
        surprises: `(K, 2)` how far each track lay from where it was expected.
    """

    costs: np.ndarray
    covers: np.ndarray
    surprises: np.ndarray


class _Pairs(NamedTuple):
    """The numbers of the `n` pieces `near` a track, and their `(n, P)` `costs` against its patterns."""

    near: np.ndarray
    costs: np.ndarray


class Placing:
    """Every pair of a piece and a pattern votes for the object's centre, as loudly as they are alike."""

    LEAST_REACH = 0.02  # How far a track may lie from where it was expected: this, in short sides,
    REACH_BY_SIZE = 0.25  # this share of its size,
    REACH_BY_SPEED = 0.5  # and this share of its step.
    LOOK = 1.3  # The weight of the matching, which says more between near frames than over time.
    PLACE = 2.2  # The cost of lying a side away from a pattern.
    COVERED = 1.5  # Within this many sides, a pattern lies on a piece.
    MOTION = 2.0  # The most that it costs to move otherwise than the track.
    FLOW_ERROR = 0.006  # A difference in motion that costs half of that.
    EXPECTATION = 1.0  # At the end of its reach, a place needs e to this power times the votes.
    SOFTNESS = 2.0  # Costs are divided by this before a piece's vote is shared out among tracks.

    def __init__(self, matching: Matching) -> None:
        self.matching = matching

    def reach(self, track: Track) -> float:
        speed = float(np.hypot(*track.velocity))
        return self.LEAST_REACH + self.REACH_BY_SIZE * track.look.size + self.REACH_BY_SPEED * speed

    def pairs(self, track: Track, pieces: Pieces, free: np.ndarray) -> _Pairs:
        cloud, margin = track.cloud, self.reach(track) + 2 * track.look.side
        inside = (pieces.places > cloud.min(0) - margin) & (pieces.places < cloud.max(0) + margin)
        near = np.flatnonzero(inside.all(1) & free)
        if not len(near):
            return _Pairs(near, np.zeros((0, len(cloud))))
        return _Pairs(near, self.LOOK * self.matching.costs(pieces, near, track.look.features))

    def explain(self, tracks: list[Track], pairs: list[_Pairs], pieces: Pieces) -> tuple[np.ndarray, np.ndarray]:
        """Return the `costs` and `covers` of a `Fit`."""
        costs = np.full((len(tracks), len(pieces.areas)), FAR)
        covers = np.zeros(costs.shape, bool)
        for row, (track, (near, unlike)) in enumerate(zip(tracks, pairs, strict=True)):
            gaps = apart(pieces.places[near], track.cloud) / track.look.side
            astray = np.hypot(*(pieces.motion[near] - track.velocity).T)
            costs[row, near] = (unlike + self.PLACE * gaps).min(1) + self.MOTION * astray / (astray + self.FLOW_ERROR)
            covers[row, near] = gaps.min(1) < self.COVERED
        return costs, covers

    def surprise(self, track: Track, pairs: _Pairs, pieces: Pieces, shares: np.ndarray) -> np.ndarray:
        """Return the shift with the most votes. Each piece gives the track its share of one."""
        look, reach = track.look, self.reach(track)
        step = look.side / 3
        half = int(reach / step) + 1
        cells = 2 * half + 1
        shifts = (pieces.places[pairs.near].T[:, :, None] - track.cloud.T[:, None]) / step
        x, y = (shifts + (half + 1.5)).clip(0, cells + 1).astype(int)  # The rim takes what is out of reach.
        votes = np.exp(-pairs.costs) * (pieces.areas * shares)[pairs.near, None] * look.areas
        tally = np.bincount((y * (cells + 2) + x).ravel(), votes.ravel(), (cells + 2) ** 2).reshape(cells + 2, -1)
        places = step * np.arange(-half, half + 1)
        spread = np.exp(-2 * ((places[:, None] - places) / look.side) ** 2)
        spread *= np.exp(-self.EXPECTATION * (places[:, None] / reach) ** 2)
        tally = spread @ tally[1:-1, 1:-1] @ spread.T
        row, column = divmod(int(tally.argmax()), cells)
        return places[[column, row]] if tally[row, column] > 0 else np.zeros(2)

    def __call__(self, tracks: list[Track], pieces: Pieces, free: np.ndarray) -> Fit:
        """Move the `tracks` from where they were expected. They may use the pieces that are `free`."""
        pairs = [self.pairs(track, pieces, free) for track in tracks]
        shares = np.ones((len(tracks), len(pieces.areas)))
        if len(tracks) > 1:
            costs = self.explain(tracks, pairs, pieces)[0]
            shares = np.exp((costs.min(0) - costs) / self.SOFTNESS)
            shares /= shares.sum(0)
        surprises = np.zeros((len(tracks), 2))
        for row, track in enumerate(tracks):
            surprises[row] = self.surprise(track, pairs[row], pieces, shares[row])
            track.centre = track.centre + surprises[row]
        return Fit(*self.explain(tracks, pairs, pieces), surprises)
