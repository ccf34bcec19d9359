"""What counting reports. Times are in seconds, and a frame is whatever label its caller gave it."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

if TYPE_CHECKING:
    from .shapes import Line, Zone


class FrameTime(NamedTuple):
    """A `frame`, which is shown from `start` until `end`."""

    frame: Any
    start: float
    end: float


class Crossing(NamedTuple):
    """An object's first frame beyond a line. `direction` is the side reached, looking from the line's first point."""

    frame: Any
    time: float
    line: str
    id: int
    direction: Literal["left", "right"]


class ZoneVisit(NamedTuple):
    """One stay of an object in a zone. `first_frame` is the first that shows it there."""

    zone: str
    id: int
    start: float
    end: float
    first_frame: Any

    @property
    def seconds(self) -> float:
        return self.end - self.start


class Activity(NamedTuple):
    """A span in which something moves, and how many `objects` do."""

    start: float
    end: float
    first_frame: Any
    last_frame: Any
    objects: int


Event = Crossing | ZoneVisit | Activity


def start_of(event: Event) -> float:
    return event.time if isinstance(event, Crossing) else event.start


class Totals:
    """Sums of events.

    Attributes:
        lines: each line's crossings to the `left` and to the `right`.
        zones: each zone's `visits`, and their `seconds`.
        activity: the number of `spans`, and their `seconds`.
    """

    def __init__(self, lines: "Iterable[Line]" = (), zones: "Iterable[Zone]" = ()) -> None:
        self.lines = {line.name: {"left": 0, "right": 0} for line in lines}
        self.zones = {zone.name: {"visits": 0, "seconds": 0.0} for zone in zones}
        self.activity = {"spans": 0, "seconds": 0.0}

    def add(self, event: Event) -> None:
        if isinstance(event, Crossing):
            self.lines[event.line][event.direction] += 1
            return
        sums, unit = (self.zones[event.zone], "visits") if isinstance(event, ZoneVisit) else (self.activity, "spans")
        sums[unit] += 1
        sums["seconds"] = round(sums["seconds"] + event.end - event.start, 9)

    def __repr__(self) -> str:
        return f"Totals(lines={self.lines}, zones={self.zones}, activity={self.activity})"
