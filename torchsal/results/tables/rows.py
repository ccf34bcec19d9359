"""The tables that gain rows as a run goes on: with each frame, or with each event."""

from pathlib import Path

from torchsal.counting.events import Activity, Crossing, Event, ZoneVisit
from torchsal.io.frames import Stamp
from torchsal.results.record import FrameRecord
from torchsal.results.tables.csv_files import Table, escape_cell, frame_cells, pixel_cells, read_table, write_table

HEADERS = {
    Crossing: ("frame", "time", "line", "id", "direction"),
    ZoneVisit: ("zone", "id", "start", "end", "seconds"),
    Activity: ("start", "end", "first_frame", "last_frame", "objects"),
}


class BoxTable(Table):
    """Writes one row a frame."""

    header = ("frame", "time", "x1", "y1", "x2", "y2", "confidence")

    def write(self, record: FrameRecord) -> None:
        corners = pixel_cells(record.box) if record.box else [""] * 4
        self.add_row(record.stamp, *frame_cells(record.stamp), *corners, f"{record.confidence:.4f}")


class TrackTable(Table):
    """Writes a row for each object in each frame."""

    header = ("frame", "time", "shot", "id", "x1", "y1", "x2", "y2", "area", "confidence")

    def write(self, record: FrameRecord) -> None:
        frame = frame_cells(record.stamp)
        for detection in record.objects:
            cells = detection.id, *pixel_cells(detection.box), detection.area, f"{detection.confidence:.4f}"
            self.add_row(record.stamp, *frame, record.shot, *cells)


class MotTable(Table):
    """Writes MOTChallenge's rows, whose frames and pixels count from 1. It has no header and no clock."""

    CLASS = VISIBILITY = 1  # CVAT needs a class, and TrackEval scores only this one.

    def write(self, record: FrameRecord) -> None:
        for detection in record.objects:
            x1, y1, x2, y2 = detection.box
            box, confidence = pixel_cells([x1 + 1, y1 + 1, x2 - x1, y2 - y1]), f"{detection.confidence:.4f}"
            self.rows.writerow([record.number + 1, detection.id, *box, confidence, self.CLASS, self.VISIBILITY, -1])


def _event_cells(event: Event) -> tuple[object, ...]:
    if isinstance(event, Crossing):
        return escape_cell(event.frame.name), event.time, escape_cell(event.line), event.id, event.direction
    if isinstance(event, ZoneVisit):
        return escape_cell(event.zone), event.id, event.start, event.end, event.seconds
    frames = escape_cell(event.first_frame.name), escape_cell(event.last_frame.name)
    return event.start, event.end, *frames, event.objects


class EventTable(Table):
    """Writes events of one `kind` as soon as they are decided. Their frames must be `Stamp`s."""

    def __init__(self, path: Path, live: bool, kind: type) -> None:
        self.header = HEADERS[kind]
        super().__init__(path, live)

    def add(self, event: Event) -> None:
        cells = (f"{cell:.6f}" if isinstance(cell, float) else cell for cell in _event_cells(event))
        self.add_row(event.frame if isinstance(event, Crossing) else event.first_frame, *cells)

    def finish(self) -> None:
        """Put the rows in order of time, unless the table is live: another program may be following it."""
        self.close()
        if not self.live:
            header, *rows = read_table(self.path)
            time_column = header.index("time" if "time" in header else "start")
            write_table(self.path, [header, *sorted(rows, key=lambda row: float(row[time_column]))])


class PresenceTable(EventTable):
    """Writes a row for each run of frames in which any object is present, with the columns of `activity.csv`."""

    def __init__(self, path: Path, live: bool) -> None:
        super().__init__(path, live, Activity)
        self.span: tuple[Stamp, Stamp] | None = None
        self.ids: set[int] = set()

    def write(self, record: FrameRecord) -> None:
        if not record.objects:
            return self.end_span()
        self.span = (self.span[0] if self.span else record.stamp), record.stamp
        self.ids.update(detection.id for detection in record.objects)

    def end_span(self) -> None:
        if self.span:
            first, last = self.span
            self.add(Activity(float(first.time), float(last.time + last.duration), first, last, len(self.ids)))
        self.span, self.ids = None, set()

    def finish(self) -> None:
        self.end_span()
        super().finish()
