"""Sharing a frame's pieces out among the tracks that were expected in it."""

from typing import NamedTuple

import numpy as np

from .looks import apart, centre_of
from .pieces import Pieces
from .placing import FAR, Fit, Placing
from .recognising import matched
from .tracks import Track


class Share(NamedTuple):
    """What one track gets.

    Attributes:
        members: the numbers of its pieces.
        clear: whether no other track of any size has a claim on their blobs.
        visible: the share of its look that no other track explains.
        surprise: how far it lay from where it was expected.
    """

    members: np.ndarray
    clear: bool
    visible: float
    surprise: np.ndarray


class Sharing:
    """A blob goes to the track that claims it. If several do, each piece goes to the one whose patterns fit it best."""

    CLAIM = 0.25  # A track claims a blob if it covers this share of the blob or of itself.
    SLIGHT = 0.05  # A rival with less than this share of a track's area does not crowd it.
    COHESION = 5.0  # The say of a piece's ring, against 1 for its own,
    DECISIVE = 3.0  # in which no difference in cost counts for more than this.
    JUMP = 2.0  # A blob that nobody claims may be a track that missed it by this many sizes.

    def __init__(self, placing: Placing) -> None:
        self.placing = placing

    def claims(self, tracks: list[Track], fit: Fit, pieces: Pieces) -> np.ndarray:
        """Return `(K, blobs)` bool. A track that claims nothing is matched to a blob that nobody claims."""
        areas = np.bincount(pieces.blobs, pieces.areas)
        covered = np.stack([np.bincount(pieces.blobs, pieces.areas * covers) for covers in fit.covers])
        own = np.array([[track.look.area] for track in tracks])
        claims = covered > self.CLAIM * np.minimum(areas, own)
        idle, free = np.flatnonzero(~claims.any(1)), np.flatnonzero(~claims.any(0) & (areas > 0))
        if len(idle) and len(free):
            centres = np.stack([centre_of(pieces, pieces.blobs == blob) for blob in free])
            missed = apart(np.stack([tracks[row].centre for row in idle]), centres) / own[idle] ** 0.5
            for row, column in matched(missed + np.abs(np.log(areas[free] / own[idle])), self.JUMP):
                track = tracks[idle[row]]
                fit.surprises[idle[row]] += centres[column] - track.centre
                claims[idle[row], free[column]], track.centre = True, centres[column]
        return claims

    def __call__(self, tracks: list[Track], pieces: Pieces, free: np.ndarray) -> dict[Track, Share]:
        """Move the `tracks` onto the pieces that are `free`, and return the share of each that gets any."""
        if not tracks or not free.any():
            return {}
        fit = self.placing(tracks, pieces, free)
        allowed = self.claims(tracks, fit, pieces)[:, pieces.blobs] & free
        areas = allowed * np.array([[track.area] for track in tracks])
        centres = np.stack([track.centre for track in tracks])
        costs = np.where(fit.costs < FAR, fit.costs, FAR + apart(centres, pieces.places))
        lead = (costs - costs.min(0)).clip(max=self.DECISIVE)
        costs = costs + self.COHESION * lead[:, pieces.rings].mean(2)
        owners, rivals = np.where(allowed, costs, np.inf).argmin(0), areas.sum(0) - areas
        covers = fit.covers & allowed
        unrivalled = (covers & (covers.sum(0) == 1)) @ pieces.areas
        shares = {}
        for row, track in enumerate(tracks):
            members = np.flatnonzero((owners == row) & allowed[row])
            if len(members):
                clear = bool(rivals[row, members].max() < self.SLIGHT * track.area)
                visible = min((pieces.areas[members].sum() if clear else unrivalled[row]) / track.look.area, 1)
                shares[track] = Share(members, clear, float(visible), fit.surprises[row])
        return shares
