"""Decides when one object has crossed one line."""

import math

import shapely

from .events import Crossing, FrameTime
from .footprint import Footprint
from .shapes import Line


class CrossingDetector:
    """Hysteresis: an object changes sides only once all its `possible_feet` are a margin beyond the line.

    Attributes:
        side: 1 for the right, -1 for the left, and 0 while it has been on the line ever since it appeared.
        last: its latest footprint, which may lie outside the frame.
        last_clear: its last footprint that was clearly on that side.
        passes: how often its feet have passed the line since.
        passed: the first frame after the last pass, or None if that went around the segment's end.
    """

    ACROSS = 1 / 3  # The margin for a step to the side, in widths.
    ALONG = 0.22  # The margin for a step up or down the picture, in sizes.
    LOITERING = 1.5  # The margin is this much wider for an object that has gone to and fro.
    BRIEF = 0.25  # This share of the margin will do where a track begins or ends, if it passes the line only once.

    def __init__(self, line: Line, footprint: Footprint, is_alone: bool, is_arrival: bool) -> None:
        """A track that does not begin `is_alone` may be a part of another, and must get clear of the line first.

        One that `is_arrival` was not there in the frame before, so it may have come in over the frame's edge.
        """
        self.line, self.passes = line, 0
        self.passed: FrameTime | None = None
        self.last = self.last_clear = footprint = (is_arrival and is_alone and self.beyond_edge(footprint)) or footprint
        self.side, self.first_side = self.side_of(footprint, 1), self.side_of(footprint, self.BRIEF) * is_alone

    def beyond_edge(self, footprint: Footprint) -> Footprint | None:
        """Return the footprint outside the frame, if the object is going in or out and the line crosses its way."""
        outside = footprint.outside()
        if outside is None:
            return None
        inside = [2 * value - other for value, other in zip(footprint.feet, outside.feet, strict=True)]
        return outside if self.line.geometry.intersects(shapely.LineString([inside, outside.feet])) else None

    def side_of(self, footprint: Footprint, share: float) -> int:
        """Return the side on which `footprint` is by a `share` of the margin, or 0."""
        across, down = self.line.normal
        margin = share * math.hypot(self.ACROSS * across * footprint.width, self.ALONG * down * footprint.size)
        distances = [self.line.distance(x, y) for x, y in footprint.possible_feet(self.last_clear)]
        return (min(distances) > margin) - (max(distances) < -margin)

    def update(self, number: int, footprint: Footprint) -> list[Crossing]:
        """Take the step from `last`, however long ago that was."""
        last, self.last, distance = self.last, footprint, self.line.distance(*footprint.feet)
        if not self.passes and distance * self.side > footprint.reach(self.last_clear):
            self.last_clear = footprint  # Far from the line, as is usual.
            return []
        if (self.line.distance(*last.feet) > 0) != (distance > 0):
            through = self.line.geometry.intersects(shapely.LineString([last.feet, footprint.feet]))
            self.passes, self.passed = self.passes + 1, footprint.time if through else None
        if any(self.last_clear.is_cut_off):  # What showed at the frame's edge may have been only a head or an arm.
            self.reset_if_ambiguous(self.last_clear.possible_feet(footprint), footprint)
        share = self.LOITERING if self.passes > 2 else 1
        side = self.side_of(footprint, share)
        is_steady = side == self.side or side == self.side_of(last, share)  # One wild box decides nothing.
        return self.confirm_side(number, footprint, side * is_steady)

    def reset_if_ambiguous(self, feet: list[tuple[float, float]], footprint: Footprint) -> None:
        """Start anew from `footprint` if any of these possible `feet` of `last_clear` lies on the other side."""
        if any(self.line.distance(x, y) * (self.side or self.first_side) < 0 for x, y in feet):
            self.side, self.first_side, self.last_clear = 0, 0, footprint

    def split(self, whole: Footprint, part: Footprint) -> None:
        """Forget the side if it was that of a `whole` of several objects, and this `part` of it was never there."""
        x, y = (self.last_clear.feet[axis] + part.feet[axis] - whole.feet[axis] for axis in (0, 1))
        if abs(self.last_clear.size - whole.size) < abs(self.last_clear.size - part.size):
            self.reset_if_ambiguous([(x, y)], part)

    def handle_unseen(self, number: int, has_left: bool) -> list[Crossing]:
        """Decide on an object that went out of sight, as through a door, just beyond the line.

        One that `has_left` is not in the latest frame, so it may have gone out over the frame's edge.
        """
        if has_left and (outside := self.beyond_edge(self.last)):
            return self.update(number, outside) or self.confirm_side(number, outside, self.side_of(outside, self.BRIEF))
        return self.confirm_side(number, self.last, self.side_of(self.last, self.BRIEF)) if self.passes == 1 else []

    def confirm_side(self, number: int, footprint: Footprint, side: int) -> list[Crossing]:
        """Note that the object is clearly on a `side`, unless that is 0, and return the crossing that led there."""
        if not side:
            return []
        before, passed = self.side or self.first_side * (self.passes == 1), self.passed
        self.side, self.last_clear, self.passes, self.passed = side, footprint, 0, None
        if passed is None or before != -side:
            return []
        return [Crossing(passed.frame, passed.start, self.line.name, number, "right" if side > 0 else "left")]
