"""Knowing an object again after it was hidden or away."""

import math

import numpy as np
import torch

from ..ops import assign, distances, topology_cost
from .looks import Look, Matching
from .tracks import Track


def matched(costs: np.ndarray, most: float) -> list[tuple[int, int]]:
    """Return the rows and columns of the cheapest matching, among the pairs that cost under `most`."""
    chosen = assign(torch.from_numpy(np.where(costs < most, costs, np.inf))[None])[0].tolist()
    return [(row, column) for row, column in enumerate(chosen) if column >= 0]


class Recognising:
    """Compares a young track with lost ones, by their patterns and by where they were last seen."""

    ALBUM = 6  # Views that a track keeps.
    STRIDE = 4  # It takes one in this many of its clear frames.
    FAR_MORE = 1.3  # A view of this many times the area shows far more.
    PATTERNS = 48  # Of each.
    HEIGHT = 1.0  # The cost of lying a whole size higher or lower on the object.
    ALIKE = (1.2, 1.7)  # The cost between two views of one object, wherever it turns up,
    TELLING = (0.06, 0.16)  # at these sizes. Small things show too little to differ much.
    EXPECTED = 1.2  # What is allowed on top of that on its course, or where it left.
    BY_SIZE = 0.7  # The cost of an area that is e times larger or smaller.
    MOST_GROWTH = 1.0  # The logarithm of the largest such factor.
    LEAST_SIZE = 0.04  # The place of a smaller thing is known no better.
    DRIFT = 0.3  # How far from its course a hidden object strays, for each unit of the way,
    PATIENCE = 48  # and the frames after which its place says half as much.

    def __init__(self, matching: Matching) -> None:
        self.matching = matching

    def thinned(self, look: Look) -> Look:
        chosen = np.searchsorted(look.areas.cumsum(), (np.arange(self.PATTERNS) + 0.5) * look.area / self.PATTERNS)
        return Look(look.offsets[chosen], np.full(self.PATTERNS, look.area / self.PATTERNS), look.features[chosen], 0)

    def remember(self, track: Track) -> None:
        """Put the track's look in its album, in place of the oldest, or of the smallest if that shows far less."""
        if track.clear % self.STRIDE == 1:
            track.album.append(self.thinned(track.look))
        if len(track.album) > self.ALBUM:
            areas = [look.area for look in track.album]
            del track.album[int(np.argmin(areas)) if areas[0] > self.FAR_MORE * min(areas) else 0]

    def unlike(self, look: Look, album: list[Look]) -> np.ndarray:
        """Return for each view the mean cost from each pattern of either look to the other's best."""
        own = torch.from_numpy(look.features)
        theirs = torch.from_numpy(np.concatenate([view.features for view in album])).transpose(0, 1)
        between = distances(own.flatten(0, 1)[None], theirs.flatten(0, 1)[None]).unflatten(2, [len(theirs), -1])
        parts = torch.arange(between.shape[1], dtype=torch.int32, device="cpu").view(1, len(own), -1)
        costs = self.matching.appearance * between[0, parts[0, :, 0], 0]
        if self.matching.topology > 0:
            rings = parts[:, :, 1:]
            costs += self.matching.topology * topology_cost(between[:, :, 1:], rings, own.new_ones(rings.shape), 0.0)[0]
        heights = np.concatenate([view.offsets[:, 1] / view.size for view in album])
        table = costs.numpy() + self.HEIGHT * np.abs(look.offsets[:, 1:] / look.size - heights)
        table = table.reshape(len(own), len(album), -1)
        return (table.min(0).mean(1) + table.min(2).mean(0)) / 2

    def allowance(self, young: Track, lost: Track) -> float:
        """Return the cost up to which the two are one, given where `young` first appeared."""
        away, size = young.born - lost.seen, max(self.LEAST_SIZE, young.look.size, *(view.size for view in lost.album))
        way = away * lost.velocity
        off_course = np.hypot(*(young.origin - lost.centre - way)) / (size + self.DRIFT * np.hypot(*way))
        from_exit = np.hypot(*(young.origin - lost.centre)) / size
        expected = np.exp(-(min(off_course, from_exit) ** 2)) / (1 + (away / self.PATIENCE) ** 2)
        return float(np.interp(size, self.TELLING, self.ALIKE) + self.EXPECTED * expected)

    def strangeness(self, look: Look, tracks: list[Track]) -> np.ndarray:
        """Return the cost between `look` and the best view in each track's album."""
        views = [view for track in tracks for view in track.album]
        areas = np.array([view.area for view in views])
        costs = self.unlike(self.thinned(look), views) + self.BY_SIZE * np.abs(np.log(areas / look.area))
        return np.minimum.reduceat(costs, np.cumsum([0] + [len(track.album) for track in tracks[:-1]]))

    def costs(self, young: Track, lost: list[Track]) -> np.ndarray:
        """Return for each lost track a cost that is under 1 if it may be `young`."""
        sized = [any(abs(math.log(view.area / young.area)) < self.MOST_GROWTH for view in one.album) for one in lost]
        possible = np.flatnonzero(np.array(sized) & [track.seen < young.born for track in lost])
        costs, candidates = np.full(len(lost), np.inf), [lost[index] for index in possible]
        if candidates:
            allowed = [self.allowance(young, track) for track in candidates]
            costs[possible] = self.strangeness(young.look, candidates) / allowed
        return costs

    def __call__(self, young: list[Track], lost: list[Track]) -> list[tuple[Track, Track]]:
        """Return each of the `young` that is one of the `lost`, with that one."""
        if not young or not lost:
            return []
        costs = np.stack([self.costs(track, lost) for track in young])
        return [(young[row], lost[column]) for row, column in matched(costs, 1)]
