"""Counts a run's objects once, for the tables, the clips and the report."""

import csv
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from torchsal.counting.activity import GAP, PAD, ActivitySpans
from torchsal.counting.counter import TrackCounter
from torchsal.counting.events import Activity, Crossing, Event, FrameTime, Totals, Visit
from torchsal.counting.shapes import Line, Zone
from torchsal.io.source import Source
from torchsal.results.record import Record
from torchsal.results.tables import Table, text_cell

WITH_MOTION = {"activity", "clips", "report"}
"""The outputs that need each `Sighting`'s motion."""


class CountingOptions(NamedTuple):
    """What `--line`, `--zone`, `--gap` and `--pad` give."""

    lines: tuple[Line, ...] = ()
    zones: tuple[Zone, ...] = ()
    gap: float = GAP
    pad: float = PAD


class Listener(Protocol):
    """An output that is made of events. Their frames are `Stamp`s."""

    def add(self, event: Event) -> None: ...
    def finish(self) -> None: ...
    def close(self) -> None: ...


class EventTable(Table):
    """A `Listener` whose rows reach the disk whole, as they are decided."""

    TIME = ""  # The column by which `sort` orders them, if they are not in order already.

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.path = path
        self.file.flush()

    def add(self, event: Event) -> None:
        raise NotImplementedError

    def put(self, *cells: object) -> None:
        self.rows.writerow(f"{cell:.6f}" if isinstance(cell, float) else cell for cell in cells)
        self.file.flush()

    def sort(self) -> None:
        """Put the finished table in order of time."""
        with self.path.open(encoding="utf-8", errors="surrogateescape", newline="") as file:
            header, *rows = csv.reader(file)
        table = Table(self.path)
        table.rows.writerows([header, *sorted(rows, key=lambda row: float(row[header.index(self.TIME)]))])
        table.finish()


class CrossingTable(EventTable):
    HEADER = ("frame", "time", "line", "id", "direction")
    TIME = "time"

    def add(self, event: Event) -> None:
        if isinstance(event, Crossing):
            self.put(text_cell(event.frame.name), event.time, text_cell(event.line), event.id, event.direction)


class VisitTable(EventTable):
    HEADER = ("zone", "id", "start", "end", "seconds")
    TIME = "start"

    def add(self, event: Event) -> None:
        if isinstance(event, Visit):
            self.put(text_cell(event.zone), event.id, event.start, event.end, event.seconds)


class ActivityTable(EventTable):
    HEADER = ("start", "end", "first_frame", "last_frame", "objects")

    def add(self, event: Event) -> None:
        if isinstance(event, Activity):
            frames = text_cell(event.first_frame.name), text_cell(event.last_frame.name)
            self.put(event.start, event.end, *frames, event.objects)


class TotalsTable(EventTable):
    """Has a row for each line and zone. `total` is a line's crossings or a zone's visits."""

    HEADER = ("kind", "name", "total", "left", "right", "seconds")

    def __init__(self, path: Path, totals: Totals) -> None:
        super().__init__(path)
        self.totals, self.top = totals, self.file.tell()
        self.rewrite()

    def add(self, event: Event) -> None:
        if not isinstance(event, Activity):
            self.rewrite()

    def rewrite(self) -> None:
        self.file.seek(self.top)  # Totals only grow, so the new rows cover the old ones.
        for name, sums in self.totals.lines.items():
            self.rows.writerow(["line", text_cell(name), sum(sums.values()), sums["left"], sums["right"], ""])
        for name, times in self.totals.zones.items():
            self.rows.writerow(["zone", text_cell(name), times["visits"], "", "", f"{times['seconds']:.6f}"])
        self.file.flush()


class Counting:
    """A `Writer` that tells its `listeners` of each event. It must finish before a writer that reads one of them."""

    def __init__(self, folder: Path, source: Source, save: Collection[str], options: CountingOptions) -> None:
        self.options, self.totals = options, Totals(options.lines, options.zones)
        self.counter = TrackCounter(source.size, options.lines, options.zones)
        self.spans = None if WITH_MOTION.isdisjoint(save) else ActivitySpans(options.gap)
        self.listeners: list[Listener] = []
        self.unsorted: list[EventTable] = []
        if "counts" in save:
            tables = [CrossingTable(folder / "crossings.csv"), VisitTable(folder / "visits.csv")]
            self.listeners += tables
            self.unsorted += tables if source.files else []  # Another program may be following a live run's.
            self.listeners.append(TotalsTable(folder / "counts.csv", self.totals))
        if "activity" in save:
            self.listeners.append(ActivityTable(folder / "activity.csv"))
        if "clips" in save:
            from torchsal.results.excerpts import Excerpts  # Only the videos need PyAV.

            self.listeners.append(Excerpts(folder / "clips", source, options.pad))

    def write(self, record: Record) -> None:
        start = float(record.stamp.time)
        now = FrameTime(record.stamp, start, start + float(record.stamp.duration))
        ids = [one.id for one in record.objects]
        self.tell(self.counter.update(now, ids, [one.box for one in record.objects], record.shot))
        if self.spans:
            self.tell(self.spans.update(now, ids, [one.motion for one in record.objects]))

    def tell(self, events: Iterable[Event]) -> None:
        for event in events:
            self.totals.add(event)
            for listener in self.listeners:
                listener.add(event)

    def found(self) -> dict[str, Any]:
        """Return the totals of what was counted, for the manifest."""
        totals: dict[str, Any] = vars(self.totals) | ({} if self.spans else {"activity": {}})
        return {kind: sums for kind, sums in totals.items() if sums}

    def finish(self) -> None:
        self.tell([*self.counter.finish(), *(self.spans.finish() if self.spans else ())])
        for listener in self.listeners:
            listener.finish()
        for table in self.unsorted:
            table.sort()

    def close(self) -> None:
        for listener in self.listeners:
            listener.close()
