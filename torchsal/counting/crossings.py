"""Decides when one object has crossed one line."""

import math

import shapely

from .events import Crossing, FrameTime
from .feet import Pose
from .shapes import Line


class LineWatch:
    """Hysteresis: an object changes sides only once all its `possible_feet` are a margin beyond the line.

    Attributes:
        side: 1 for the right, -1 for the left, and 0 while it has been on the line ever since it appeared.
        last: its latest pose, which may lie outside the frame.
        firm: its last pose that was clearly on that side.
        passes: how often its feet have passed the line since.
        passed: the first frame after the last pass, or None if that went around the segment's end.
    """

    ACROSS = 1 / 3  # The margin for a step to the side, in widths.
    ALONG = 0.22  # That for a step up or down the picture, in sizes.
    LOITERING = 1.5  # The margin is this much wider for an object that has gone to and fro.
    BRIEF = 0.25  # This share of the margin will do where a track begins or ends, if it passes the line only once.

    def __init__(self, line: Line, pose: Pose, alone: bool, is_arrival: bool) -> None:
        """A track that does not begin `alone` may be a part of another, and must get clear of the line first.

        One that `is_arrival` was not there in the frame before, so it may have come in over the frame's edge.
        """
        self.line, self.passes = line, 0
        self.passed: FrameTime | None = None
        self.last = self.firm = pose = (is_arrival and alone and self.beyond_edge(pose)) or pose
        self.side, self.first_side = self.side_of(pose, 1), self.side_of(pose, self.BRIEF) * alone

    def beyond_edge(self, pose: Pose) -> Pose | None:
        """Return the pose outside the frame, if `pose` is on its way in or out and the line lies across that way."""
        outside = pose.outside()
        if outside is None:
            return None
        inside = [2 * own - other for own, other in zip(pose.feet, outside.feet, strict=True)]
        return outside if self.line.geometry.intersects(shapely.LineString([inside, outside.feet])) else None

    def side_of(self, pose: Pose, share: float) -> int:
        """Return the side on which `pose` is by a `share` of the margin, or 0."""
        across, down = self.line.normal
        margin = share * math.hypot(self.ACROSS * across * pose.width, self.ALONG * down * pose.size)
        distances = [self.line.distance(x, y) for x, y in pose.possible_feet(self.firm)]
        return (min(distances) > margin) - (max(distances) < -margin)

    def update(self, number: int, pose: Pose) -> list[Crossing]:
        """Take the step from `last`, however long ago that was."""
        last, self.last, distance = self.last, pose, self.line.distance(*pose.feet)
        if not self.passes and distance * self.side > pose.reach(self.firm):  # Far from the line, as is usual.
            self.firm = pose
            return []
        if (self.line.distance(*last.feet) > 0) != (distance > 0):
            through = self.line.geometry.intersects(shapely.LineString([last.feet, pose.feet]))
            self.passes, self.passed = self.passes + 1, pose.time if through else None
        if any(self.firm.cut):  # What first showed at the frame's edge may have been only a head or an arm.
            self.doubt(self.firm.possible_feet(pose), pose)
        share = self.LOITERING if self.passes > 2 else 1
        side = self.side_of(pose, share)
        is_steady = side == self.side or side == self.side_of(last, share)  # One wild box decides nothing.
        return self.arrive(number, pose, side * is_steady)

    def doubt(self, feet: list[tuple[float, float]], pose: Pose) -> None:
        """Start anew from `pose` if any of these `feet`, which `firm` may really have had, lies on the other side."""
        if any(self.line.distance(x, y) * (self.side or self.first_side) < 0 for x, y in feet):
            self.side, self.first_side, self.firm = 0, 0, pose

    def split(self, whole: Pose, part: Pose) -> None:
        """Forget the side if it was that of a `whole` of several objects, and this `part` of it was never there."""
        x, y = (firm + own - all_ for firm, own, all_ in zip(self.firm.feet, part.feet, whole.feet, strict=True))
        if abs(self.firm.size - whole.size) < abs(self.firm.size - part.size):
            self.doubt([(x, y)], part)

    def lose(self, number: int, has_left: bool) -> list[Crossing]:
        """Decide on an object that went out of sight, as through a door, just beyond the line.

        One that `has_left` is not in the latest frame, so it may have gone out over the frame's edge.
        """
        if has_left and (outside := self.beyond_edge(self.last)):
            return self.update(number, outside) or self.arrive(number, outside, self.side_of(outside, self.BRIEF))
        return self.arrive(number, self.last, self.side_of(self.last, self.BRIEF)) if self.passes == 1 else []

    def arrive(self, number: int, pose: Pose, side: int) -> list[Crossing]:
        """Note that the object is clearly on a `side`, unless that is 0, and return the crossing that led there."""
        if not side:
            return []
        before, passed = self.side or self.first_side * (self.passes == 1), self.passed
        self.side, self.firm, self.passes, self.passed = side, pose, 0, None
        if passed is None or before != -side:
            return []
        return [Crossing(passed.frame, passed.start, self.line.name, number, "right" if side > 0 else "left")]
