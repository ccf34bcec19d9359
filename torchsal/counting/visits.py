"""Decides when one object has entered and left one zone."""

import math

from .events import FrameTime, ZoneVisit
from .feet import Pose
from .shapes import Zone


class ZoneWatch:
    """Hysteresis, as in `LineWatch`. A visit still lasts from where the feet pass the border to where they pass again.

    Attributes:
        entered: when the open visit began, if there is one.
        firm: the object's last pose that was clearly inside or outside.
        depth: how far inside its feet were when that was last measured. They are still on that side.
        clearing: the centre and the radius of a circle that the border does not enter.
        passed: when they last passed the border, and the first frame after that.
        lost: whether it has been out of sight so long that it starts anew.
    """

    ENTER, LEAVE = 0.15, 0.35  # The margins, in sizes of the object.
    DWELL = 2.0  # After this many seconds on one side, no margin is needed,
    SETTLED = 5.0  # and after this many, the box is believed as it is.

    def __init__(self, zone: Zone, pose: Pose) -> None:
        self.zone, self.firm, self.passed = zone, pose, pose.time
        self.depth, self.clearing = zone.depths([pose.feet])[0], (pose.feet, 0.0)
        self.entered: FrameTime | None = None
        self.lost = False

    def update(self, number: int, last: Pose, pose: Pose) -> list[ZoneVisit]:
        """Take the step from `last`. If the object was hidden since, it is taken to have moved evenly."""
        feet, room = self.clearing
        if self.firm is last and not self.lost and room - math.dist(feet, pose.feet) > pose.reach(last):
            self.firm = pose  # Far from the border, as is usual.
            return []
        before, *depths = self.zone.depths([last.feet, *pose.possible_feet(self.firm)])
        self.depth, inside, self.clearing = depths[0], depths[0] >= 0, (pose.feet, abs(depths[0]))
        if self.lost:
            self.passed, self.firm, self.lost = pose.time, pose, False
        elif inside != (before >= 0):
            hidden = max(pose.time.start - last.time.end, 0)
            self.passed = pose.time._replace(start=pose.time.start - hidden * self.depth / (self.depth - before))
        clear, dwell = min(depths) if inside else -max(depths), pose.time.end - self.passed.start
        margin = min(self.ENTER * pose.size, self.zone.radius / 2) if inside else self.LEAVE * pose.size
        if clear < (0 if dwell >= self.DWELL else margin) and dwell < self.SETTLED:
            return []
        self.firm = pose if clear >= 0 or inside != (self.entered is not None) else self.firm
        if not inside:
            return self.leave(number, self.passed.start)
        self.entered = self.passed if self.entered is None else self.entered
        return []

    def lose(self, number: int, last: Pose) -> list[ZoneVisit]:
        """End the visit of an object that stays out of sight."""
        visits = self.leave(number, last.time.end if self.depth >= 0 else self.passed.start)
        self.lost = True
        return visits

    def leave(self, number: int, time: float) -> list[ZoneVisit]:
        entered, self.entered = self.entered, None
        return [] if entered is None else [ZoneVisit(self.zone.name, number, entered.start, time, entered.frame)]
