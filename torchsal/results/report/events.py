"""The crossings, visits and activity that the report lists and charts."""

from array import array
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from torchsal.counting.events import Activity, Crossing, Event, ZoneVisit, start_of


class BarChart(NamedTuple):
    """A chart over equal stretches of a run: the values that point `up`, and any that point `down`."""

    title: str
    unit: str
    up: list[float]
    down: list[float]


class ReportEvents:
    """Keeps the first `MAX_ROWS` events of each kind, and only the times of the others."""

    MAX_ROWS = 2000
    BARS = 60  # The bars of each chart.

    def __init__(self) -> None:
        self.kinds: dict[type, list[Event]] = {Crossing: [], ZoneVisit: [], Activity: []}
        self.crossings: dict[tuple[str, str], array[float]] = defaultdict(lambda: array("d"))
        self.stays: dict[str | None, array[float]] = defaultdict(lambda: array("d"))  # Activity is under None.

    def add(self, event: Event) -> None:
        if len(rows := self.kinds[type(event)]) < self.MAX_ROWS:
            rows.append(event)
        if isinstance(event, Crossing):
            self.crossings[event.line, event.direction].append(event.time)
        else:
            self.stays[event.zone if isinstance(event, ZoneVisit) else None].extend((event.start, event.end))

    def sorted_events(self) -> list[list[Event]]:
        """Return the crossings, the visits and the spans of activity, each by time."""
        return [sorted(rows, key=start_of) for rows in self.kinds.values()]

    def charts(self, lines: list[str], zones: list[str], start: float, end: float) -> list[BarChart]:
        """Return a chart from `start` to `end` for the activity, and for each of these lines and zones."""
        edges = np.linspace(start, end, self.BARS + 1)

        def crossings(line: str, direction: str) -> list[float]:
            return np.histogram(self.crossings[line, direction], edges)[0].tolist()

        def occupancy(zone: str | None) -> list[float]:
            starts, ends = np.reshape(self.stays[zone], (-1, 2)).T
            so_far = [(np.clip(edge, starts, ends) - starts).sum() for edge in edges]
            return (np.diff(so_far) / np.diff(edges)).round(2).tolist()

        unit = "crossings: left up, right down"
        return [
            BarChart("Activity", "share of the time", occupancy(None), []),
            *(BarChart(line, unit, crossings(line, "left"), crossings(line, "right")) for line in lines),
            *(BarChart(zone, "objects inside, on average", occupancy(zone), []) for zone in zones),
        ]
