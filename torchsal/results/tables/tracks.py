"""Writes the tables of objects: `tracks.csv`, `events.csv` and `mot.txt`."""

from pathlib import Path

from torchsal.io.source import Stamp
from torchsal.results.record import FrameRecord
from torchsal.results.tables.csv_files import Table, clock_cells, pixel_cells, text_cell


class TrackWriter(Table):
    """Writes a row for each object in each frame."""

    HEADER = ("frame", "time", "shot", "id", "x1", "y1", "x2", "y2", "area", "confidence")

    def write(self, record: FrameRecord) -> None:
        frame = text_cell(record.stamp.name), f"{float(record.stamp.time):.6f}", record.shot
        clock = clock_cells(record.stamp)
        for one in record.objects:
            self.rows.writerow([*frame, one.id, *pixel_cells(one.box), one.area, f"{one.confidence:.4f}", *clock])


class MotWriter(Table):
    """Writes MOTChallenge's rows, whose frames and pixels count from 1."""

    CLASS = VISIBILITY = 1  # CVAT needs a class, and TrackEval scores only this one.

    def write(self, record: FrameRecord) -> None:
        for one in record.objects:
            x1, y1, x2, y2 = one.box
            box = pixel_cells([x1 + 1, y1 + 1, x2 - x1, y2 - y1])
            confidence = f"{one.confidence:.4f}"
            self.rows.writerow([record.number + 1, one.id, *box, confidence, self.CLASS, self.VISIBILITY, -1])


class EventWriter(Table):
    """Writes a row for each run of frames in which something is there."""

    HEADER = ("start", "end", "first_frame", "last_frame", "objects")

    def __init__(self, path: Path, live: bool = False) -> None:
        super().__init__(path, live)
        self.span: tuple[Stamp, Stamp] | None = None
        self.ids: set[int] = set()

    def write(self, record: FrameRecord) -> None:
        if not record.objects:
            return self.end_span()
        self.span = (self.span[0] if self.span else record.stamp), record.stamp
        self.ids.update(one.id for one in record.objects)

    def end_span(self) -> None:
        if self.span:
            first, last = self.span
            times = (f"{float(time):.6f}" for time in (first.time, last.time + last.duration))
            self.rows.writerow(
                [*times, text_cell(first.name), text_cell(last.name), len(self.ids), *clock_cells(first)]
            )
        self.span, self.ids = None, set()

    def finish(self) -> None:
        self.end_span()
        super().finish()
