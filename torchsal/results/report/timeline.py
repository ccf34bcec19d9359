"""When and where each object is there, for the report."""

import itertools
import math
from dataclasses import dataclass

from torchsal.results.record import Detection
from torchsal.results.report.thumbnails import colour_of


@dataclass
class Row:
    """One object: its `spans` of start and end in seconds, and the `path` of its feet, a point for each `step`."""

    id: int
    spans: list[list[float]]
    path: list[tuple[float, float]]
    step: float
    frame: int = -2  # The last in which it was seen.

    @property
    def colour(self) -> str:
        return "#" + bytes(colour_of(self.id)).hex()


class Timeline:
    """Keeps a `Row` for each of the first `MOST_ROWS` objects in frames of `size`, and counts them all."""

    MOST_ROWS = 2000
    MOST_SPANS = 500  # Past these, an object's last span grows.
    MOST_POINTS = 200  # Past these, a path's step doubles.
    STEP = 0.015  # Of the frame's long side. A box's jitter is less.
    MOST_TICKS = 5  # More labels would overlap on a phone.

    def __init__(self, size: tuple[int, int]) -> None:
        self.rows: dict[int, Row] = {}
        self.step, self.frame, self.highest, self.others = self.STEP * max(size), 0, 0, 0

    @property
    def count(self) -> int:
        return len(self.rows) + self.others

    def add(self, objects: list[Detection], start: float, end: float) -> None:
        """Take the objects of the next frame, which is shown from `start` to `end`."""
        self.frame += 1
        for one in objects:
            x, y = (one.box[0] + one.box[2]) / 2, one.box[3]
            if one.id not in self.rows and not self.admit(one.id, (x, y)):
                continue
            row = self.rows[one.id]
            if row.frame < self.frame - 1 and len(row.spans) < self.MOST_SPANS:
                row.spans.append([start, end])
            row.spans[-1][1], row.frame = end, self.frame
            if (x - row.path[-1][0]) ** 2 + (y - row.path[-1][1]) ** 2 > row.step**2:
                row.path += [(x, y)]
                if row.path[self.MOST_POINTS :]:
                    row.path, row.step = row.path[::2], 2 * row.step

    def admit(self, number: int, feet: tuple[float, float]) -> bool:
        """Give a new object a row if there is room. The others are counted without a list of them, as ids rise."""
        if len(self.rows) < self.MOST_ROWS:
            self.rows[number] = Row(number, [], [feet], self.step)
        elif number > self.highest:
            self.highest, self.others = number, self.others + 1
        return number in self.rows

    def ticks(self, start: float, end: float) -> list[float]:
        """Return round times from `start` to `end` for the time axis: multiples of 1, 2 or 5 times a power of ten."""
        steps = (digit * 10.0**power for power in itertools.count(-3) for digit in (1, 2, 5))
        step = next(step for step in steps if end - start < self.MOST_TICKS * step)
        first, last = math.ceil(round(start / step, 6)), math.floor(round(end / step, 6))
        return [round(number * step, 3) for number in range(first, last + 1)]
