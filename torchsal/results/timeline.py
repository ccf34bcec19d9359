"""When each object is there, for the report."""

from dataclasses import dataclass

import numpy as np

from torchsal.results.draw import colour_of, shrink
from torchsal.results.pages import picture_uri
from torchsal.results.record import Record, Sighting


@dataclass
class Row:
    """One object: its `spans` of start and end in seconds, and a `thumbnail` from where it had its largest `area`."""

    id: int
    spans: list[list[float]]
    area: int = 0
    thumbnail: str = ""

    @property
    def colour(self) -> str:
        return "#" + bytes(colour_of(self.id)).hex()


class Timeline:
    """Keeps a `Row` for each of the first `MOST_ROWS` objects, and counts them all."""

    MOST_ROWS = 2000
    MOST_SPANS = 500  # Past these, an object's last span grows.
    THUMBNAIL_SIDE = 72
    LARGER = 1.2  # A view must be this much larger to replace the thumbnail.

    def __init__(self) -> None:
        self.rows: dict[int, Row] = {}
        self.ids: set[int] = set()
        self.before: set[int] = set()

    def add(self, record: Record) -> None:
        start, end = float(record.stamp.time), float(record.stamp.time + record.stamp.duration)
        for one in record.objects:
            if one.id not in self.rows and len(self.rows) == self.MOST_ROWS:
                continue
            row = self.rows.setdefault(one.id, Row(one.id, []))
            if one.id not in self.before and len(row.spans) < self.MOST_SPANS:
                row.spans.append([start, end])
            row.spans[-1][1] = end
            if one.area > self.LARGER * row.area:
                row.area, row.thumbnail = one.area, self.thumbnail(record.image, one)
        self.before = {one.id for one in record.objects}
        self.ids |= self.before

    def thumbnail(self, image: np.ndarray, one: Sighting) -> str:
        x1, y1, x2, y2 = map(round, one.box)
        return picture_uri(shrink(image[y1:y2, x1:x2], self.THUMBNAIL_SIDE))
