"""Decides when one object has entered and left one zone."""

import math

from .events import FrameTime, ZoneVisit
from .footprint import Footprint
from .shapes import Zone


class VisitDetector:
    """Hysteresis, as in `CrossingDetector`. A visit still lasts from one passing of the border to the next.

    Attributes:
        entered: when the open visit began, if there is one.
        last_clear: the object's last footprint that was clearly inside or outside.
        depth: how far inside its feet were when that was last measured. They are still on that side.
        free_circle: the centre and the radius of a circle that the border does not enter.
        passed: when they last passed the border, and the first frame after that.
        lost: whether it has been out of sight so long that it starts anew.
    """

    ENTER, LEAVE = 0.15, 0.35  # The margins for entering and for leaving, in sizes of the object.
    DWELL = 2.0  # After this many seconds on one side, no margin is needed.
    SETTLED = 5.0  # After this many seconds on one side, the box is believed even if it may be partial.

    def __init__(self, zone: Zone, footprint: Footprint) -> None:
        self.zone, self.last_clear, self.passed = zone, footprint, footprint.time
        self.depth, self.free_circle = zone.depths([footprint.feet])[0], (footprint.feet, 0.0)
        self.entered: FrameTime | None = None
        self.lost = False

    def update(self, number: int, last: Footprint, footprint: Footprint) -> list[ZoneVisit]:
        """Take the step from `last`. If the object was hidden since, it is taken to have moved evenly."""
        feet, radius = self.free_circle
        is_far = radius - math.dist(feet, footprint.feet) > footprint.reach(last)
        if is_far and self.last_clear is last and not self.lost:
            self.last_clear = footprint  # Far from the border, as is usual.
            return []
        before, *depths = self.zone.depths([last.feet, *footprint.possible_feet(self.last_clear)])
        self.depth, inside, self.free_circle = depths[0], depths[0] >= 0, (footprint.feet, abs(depths[0]))
        if self.lost:
            self.passed, self.last_clear, self.lost = footprint.time, footprint, False
        elif inside != (before >= 0):
            hidden = max(footprint.time.start - last.time.end, 0)
            start = footprint.time.start - hidden * self.depth / (self.depth - before)
            self.passed = footprint.time._replace(start=start)
        clear, dwell = min(depths) if inside else -max(depths), footprint.time.end - self.passed.start
        margin = min(self.ENTER * footprint.size, self.zone.radius / 2) if inside else self.LEAVE * footprint.size
        if clear < (0 if dwell >= self.DWELL else margin) and dwell < self.SETTLED:
            return []
        self.last_clear = footprint if clear >= 0 or inside != (self.entered is not None) else self.last_clear
        if not inside:
            return self.leave(number, self.passed.start)
        self.entered = self.passed if self.entered is None else self.entered
        return []

    def handle_unseen(self, number: int, last: Footprint) -> list[ZoneVisit]:
        """End the visit of an object that stays out of sight."""
        visits = self.leave(number, last.time.end if self.depth >= 0 else self.passed.start)
        self.lost = True
        return visits

    def leave(self, number: int, time: float) -> list[ZoneVisit]:
        entered, self.entered = self.entered, None
        return [] if entered is None else [ZoneVisit(self.zone.name, number, entered.start, time, entered.frame)]
