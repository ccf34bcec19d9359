"""A camera operator's path along one axis: still while it can be, and smooth when it moves."""

from typing import NamedTuple

import numpy as np


class CropRanges(NamedTuple):
    """Where a crop may start in each of `T` frames, in its own widths.

    Attributes:
        required: `(T, 2)` the range that keeps the subject; NaN in a frame without one.
        preferred: `(T, 2)` the part of it that leaves the subject some room, and more of that ahead.
        weights: `(T,)` how much each frame's ranges count, from 0 to 1.
    """

    required: np.ndarray
    preferred: np.ndarray
    weights: np.ndarray


class CameraPath:
    """A linear programme whose costs are sums of absolute values, so that speed and acceleration are often just 0.

    The costs are for lengths in crop widths, at 24 frames a second.
    """

    SPEED = 1.0  # The cost of a unit of speed. The next two are those of acceleration and of jerk.
    ACCELERATION = 32.0
    JERK = 4.0
    REQUIRED = 10.0  # The cost of each frame and crop width outside the required range.
    PREFERRED = 0.15  # The cost of each frame and crop width outside the preferred range.
    HOLD = 1e3  # The cost of speed in a frame without a subject.
    MOST_ACCELERATION = 0.025  # In crop widths for each squared frame.
    WINDOW = 360  # The frames that are decided at once.
    LOOK_AHEAD = 120  # The later frames that each decision takes into account.

    def solve(self, crop_ranges: CropRanges, before: np.ndarray, room: float, rate: float) -> np.ndarray:
        """Return the path from 0 to `room` whose first values are `before`."""
        from scipy import sparse
        from scipy.optimize import linprog

        count, pace, empty = len(crop_ranges.required), rate / 24, np.isnan(crop_ranges.required[:, 0])
        places = differences = sparse.identity(count, format="csr")
        # Each term costs `weight` for each unit by which `rows @ path` passes `limit`, up to `most` units.
        terms: list[tuple[sparse.csr_matrix, np.ndarray | float, np.ndarray | float, float]] = []
        speed_costs = np.where(empty[1:], self.HOLD, self.SPEED)
        weights: tuple[np.ndarray | float, ...] = speed_costs, self.ACCELERATION * pace, self.JERK * pace**2
        for weight, most in zip(weights, (np.inf, self.MOST_ACCELERATION / pace**2, np.inf), strict=True):
            differences = differences[1:] - differences[:-1]
            terms += [(differences, 0.0, weight, most), (-differences, 0.0, weight, most)]
        for ranges, cost in ((crop_ranges.required, self.REQUIRED), (crop_ranges.preferred, self.PREFERRED)):
            weight = cost / pace * crop_ranges.weights[~empty]
            terms.append((-places[~empty], -ranges[~empty, 0], weight, np.inf))
            terms.append((places[~empty], ranges[~empty, 1], weight, np.inf))
        limits, costs, tops = (
            np.concatenate([np.broadcast_to(term[part], term[0].shape[0]) for term in terms]) for part in (1, 2, 3)
        )
        rows = sparse.hstack([sparse.vstack([term[0] for term in terms]), -sparse.identity(len(limits))])
        bounds = np.column_stack([np.zeros(count + len(tops)), np.append(np.full(count, room), tops)])
        bounds[: len(before)] = before[:, None]
        return linprog(np.append(np.zeros(count), costs), rows, limits, bounds=bounds).x[:count]

    def __call__(self, crop_ranges: CropRanges, room: float, rate: float) -> np.ndarray:
        """Return the `(T,)` starts of the crop, from 0 to `room`, in one shot of `rate` frames a second."""
        path = np.full(len(crop_ranges.required), room / 2)
        shown = np.flatnonzero(~np.isnan(crop_ranges.required[:, 0]))
        if len(shown) == 0 or room == 0:
            return path
        first = shown[0]
        for start in range(first, len(path), self.WINDOW):
            known = min(start - first, 3)  # As many as a jerk takes.
            span = slice(start - known, start + self.WINDOW + self.LOOK_AHEAD)
            ranges = CropRanges(*(field[span] for field in crop_ranges))
            path[span] = self.solve(ranges, path[start - known : start], room, rate)
        path[:first] = path[first]
        return path.clip(0, room)
