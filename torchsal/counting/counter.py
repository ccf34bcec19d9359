"""Counts crossings and visits frame by frame."""

from collections.abc import Iterable, Sequence

from .events import Crossing, FrameTime, Visit
from .shapes import Line, Zone, check_shapes


class TrackCounter:
    """Takes each frame's boxes, and returns the crossings and visits that they decide."""

    MARGIN = 0.25

    def __init__(self, size: Sequence[int], lines: Iterable[Line] = (), zones: Iterable[Zone] = ()) -> None:
        self.lines, self.zones = list(lines), list(zones)
        check_shapes(self.lines, self.zones, size)
        self.sides: dict[tuple[int, str], bool] = {}
        self.stays: dict[tuple[int, str], Visit] = {}

    def update(
        self, now: FrameTime, ids: Iterable[int], boxes: Iterable[Sequence[float]], shot: int = 0
    ) -> list[Crossing | Visit]:
        events: list[Crossing | Visit] = []
        for number, (x1, y1, x2, y2) in zip(ids, boxes, strict=True):
            margin = self.MARGIN * ((x2 - x1) * (y2 - y1)) ** 0.5
            for line in self.lines:
                if abs(distance := line.distance((x1 + x2) / 2, y2)) > margin:
                    if self.sides.get((number, line.name), distance > 0) != (distance > 0):
                        side = "right" if distance > 0 else "left"
                        events.append(Crossing(now.frame, now.start, line.name, number, side))  # type: ignore[arg-type]
                    self.sides[number, line.name] = distance > 0
            for zone in self.zones:
                key, distance = (number, zone.name), zone.distance((x1 + x2) / 2, y2)
                if distance >= 0:
                    stay = self.stays.get(key, Visit(zone.name, number, now.start, now.end))
                    self.stays[key] = stay._replace(end=now.end)
                elif distance < -margin and key in self.stays:
                    events.append(self.stays.pop(key))
        return events

    def finish(self) -> list[Crossing | Visit]:
        stays, self.stays = self.stays, {}
        return list(stays.values())
