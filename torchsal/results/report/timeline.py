"""When and where each object is there, for the report."""

import itertools
import math
from dataclasses import dataclass

from torchsal.results.overlay import id_colour
from torchsal.results.record import Detection


@dataclass
class TimelineRow:
    """One object: its `spans` of start and end in seconds, and the `path` of its feet, a point for each `step`."""

    id: int
    spans: list[list[float]]
    path: list[tuple[float, float]]
    step: float
    last_frame: int = -2

    @property
    def colour(self) -> str:
        return "#" + bytes(id_colour(self.id)).hex()


class Timeline:
    """Keeps a `TimelineRow` for each of the first `MAX_ROWS` objects in frames of `size`, and counts them all."""

    MAX_ROWS = 2000
    MAX_SPANS = 500  # An object with this many spans gets no more: its last one grows.
    MAX_POINTS = 200  # A path with more points than this keeps every other one, and doubles its step.
    STEP = 0.015  # A path's first step, as a share of the frame's long side. A box's jitter is less.
    MAX_TICKS = 5  # The labels on the time axis. More would overlap on a phone.

    def __init__(self, size: tuple[int, int]) -> None:
        self.rows: dict[int, TimelineRow] = {}
        self.step, self.frame, self.highest_id, self.unlisted = self.STEP * max(size), 0, 0, 0

    @property
    def count(self) -> int:
        return len(self.rows) + self.unlisted

    def add(self, objects: list[Detection], start: float, end: float) -> None:
        """Take the objects of the next frame, which is shown from `start` to `end`."""
        self.frame += 1
        for detection in objects:
            x, y = (detection.box[0] + detection.box[2]) / 2, detection.box[3]
            if detection.id not in self.rows and len(self.rows) < self.MAX_ROWS:
                self.rows[detection.id] = TimelineRow(detection.id, [], [(x, y)], self.step)
            elif detection.id not in self.rows:
                if detection.id > self.highest_id:  # Ids rise, so the others can be counted without a list of them.
                    self.highest_id, self.unlisted = detection.id, self.unlisted + 1
                continue
            row = self.rows[detection.id]
            if row.last_frame < self.frame - 1 and len(row.spans) < self.MAX_SPANS:
                row.spans.append([start, end])
            row.spans[-1][1], row.last_frame = end, self.frame
            if (x - row.path[-1][0]) ** 2 + (y - row.path[-1][1]) ** 2 > row.step**2:
                row.path += [(x, y)]
                if row.path[self.MAX_POINTS :]:
                    row.path, row.step = row.path[::2], 2 * row.step

    def ticks(self, start: float, end: float) -> list[float]:
        """Return round times from `start` to `end` for the time axis: multiples of 1, 2 or 5 times a power of ten."""
        steps = (digit * 10.0**power for power in itertools.count(-3) for digit in (1, 2, 5))
        step = next(step for step in steps if end - start < self.MAX_TICKS * step)
        first, last = math.ceil(round(start / step, 6)), math.floor(round(end / step, 6))
        return [round(number * step, 3) for number in range(first, last + 1)]
