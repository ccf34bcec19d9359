"""A camera operator's path along one axis: still while it can be, and smooth when it moves."""

from typing import NamedTuple

import numpy as np


class Wishes(NamedTuple):
    """Where a crop may start in each of `T` frames, in its own widths.

    Attributes:
        needed: `(T, 2)` the range that keeps the subject; NaN in a frame without one.
        liked: `(T, 2)` the part of it that leaves the subject some room, and more of that ahead.
        weights: `(T,)` how much each frame's ranges count, from 0 to 1.
    """

    needed: np.ndarray
    liked: np.ndarray
    weights: np.ndarray


class CameraPath:
    """A linear programme whose costs are sums of absolute values, so that speed and acceleration are often just 0.

    The costs are for lengths in crop widths, at 24 frames a second.
    """

    SPEED = 1.0
    ACCELERATION = 32.0
    JERK = 4.0
    NEEDED = 10.0  # For each frame and width outside that range,
    LIKED = 0.15  # and outside that one.
    HOLD = 1e3  # The cost of speed in a frame without a subject.
    MOST_ACCELERATION = 0.025
    WINDOW = 360  # Frames that are decided at once,
    LOOK_AHEAD = 120  # in view of this many more.

    def solve(self, wishes: Wishes, before: np.ndarray, room: float, rate: float) -> np.ndarray:
        """Return the path from 0 to `room` whose first values are `before`."""
        from scipy import sparse
        from scipy.optimize import linprog

        count, pace, empty = len(wishes.needed), rate / 24, np.isnan(wishes.needed[:, 0])
        places = differences = sparse.identity(count, format="csr")
        # Each term costs `weight` for each unit by which `rows @ path` passes `limit`, up to `most` units.
        terms: list[tuple[sparse.csr_matrix, np.ndarray | float, np.ndarray | float, float]] = []
        weights: tuple[np.ndarray | float, ...] = (
            np.where(empty[1:], self.HOLD, self.SPEED),
            self.ACCELERATION * pace,
            self.JERK * pace**2,
        )
        for weight, most in zip(weights, (np.inf, self.MOST_ACCELERATION / pace**2, np.inf), strict=True):
            differences = differences[1:] - differences[:-1]
            terms += [(differences, 0.0, weight, most), (-differences, 0.0, weight, most)]
        for ranges, cost in ((wishes.needed, self.NEEDED), (wishes.liked, self.LIKED)):
            weight = cost / pace * wishes.weights[~empty]
            terms += [
                (-places[~empty], -ranges[~empty, 0], weight, np.inf),
                (places[~empty], ranges[~empty, 1], weight, np.inf),
            ]
        limits, costs, tops = (
            np.concatenate([np.broadcast_to(term[part], term[0].shape[0]) for term in terms]) for part in (1, 2, 3)
        )
        rows = sparse.hstack([sparse.vstack([term[0] for term in terms]), -sparse.identity(len(limits))])
        bounds = np.column_stack([np.zeros(count + len(tops)), np.append(np.full(count, room), tops)])
        bounds[: len(before)] = before[:, None]
        return linprog(np.append(np.zeros(count), costs), rows, limits, bounds=bounds).x[:count]

    def __call__(self, wishes: Wishes, room: float, rate: float) -> np.ndarray:
        """Return the `(T,)` starts of the crop, from 0 to `room`, in one shot of `rate` frames a second."""
        path, shown = np.full(len(wishes.needed), room / 2), np.flatnonzero(~np.isnan(wishes.needed[:, 0]))
        if len(shown) == 0 or room == 0:
            return path
        first = shown[0]
        for start in range(first, len(path), self.WINDOW):
            known = min(start - first, 3)  # As many as a jerk takes.
            span = slice(start - known, start + self.WINDOW + self.LOOK_AHEAD)
            path[span] = self.solve(Wishes(*(one[span] for one in wishes)), path[start - known : start], room, rate)
        path[:first] = path[first]
        return path.clip(0, room)
