"""Counts a run's objects once, for the tables, the clips and the report."""

import copy
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple, Protocol

from torchsal.counting.activity import GAP, PAD, ActivitySpans
from torchsal.counting.counter import TrackCounter
from torchsal.counting.events import Activity, Crossing, Event, FrameTime, Totals, ZoneVisit
from torchsal.counting.shapes import Line, Zone
from torchsal.io.source import Source, Stamp
from torchsal.results.record import FrameRecord
from torchsal.results.tables.csv_files import Table, clock_cells, read_table, text_cell, write_table

WITH_MOTION = {"activity", "clips", "report"}
"""The outputs that need each `Detection`'s motion."""


class CountingOptions(NamedTuple):
    """What `--line`, `--zone`, `--gap` and `--pad` give, and what was counted `before`, for `--append`."""

    lines: tuple[Line, ...] = ()
    zones: tuple[Zone, ...] = ()
    gap: float = GAP
    pad: float = PAD
    before: Totals | None = None


class Listener(Protocol):
    """An output that is made of events. Their frames are `Stamp`s."""

    def add(self, event: Event) -> None: ...
    def finish(self) -> None: ...
    def close(self) -> None: ...


class EventTable(Table):
    """A `Listener` whose rows reach the disk whole, as they are decided."""

    TIME = "start"  # The column by which they are ordered in the end.

    def __init__(self, path: Path, live: bool) -> None:
        super().__init__(path, live)
        self.path, self.live = path, live

    def add(self, event: Event) -> None:
        raise NotImplementedError

    def put(self, first: Stamp, *cells: object) -> None:
        """Write the row of an event that has this `first` frame."""
        self.rows.writerow(
            [*(f"{cell:.6f}" if isinstance(cell, float) else cell for cell in cells), *clock_cells(first)]
        )

    def finish(self) -> None:
        """Put the rows in order of time, unless the table is live: another program may be following it."""
        super().finish()
        if self.live:
            return
        header, *rows = read_table(self.path)
        write_table(self.path, [header, *sorted(rows, key=lambda row: float(row[header.index(self.TIME)]))])


class CrossingTable(EventTable):
    HEADER = ("frame", "time", "line", "id", "direction")
    TIME = "time"

    def add(self, event: Event) -> None:
        if isinstance(event, Crossing):
            self.put(
                event.frame, text_cell(event.frame.name), event.time, text_cell(event.line), event.id, event.direction
            )


class VisitTable(EventTable):
    HEADER = ("zone", "id", "start", "end", "seconds")

    def add(self, event: Event) -> None:
        if isinstance(event, ZoneVisit):
            self.put(event.first_frame, text_cell(event.zone), event.id, event.start, event.end, event.seconds)


class ActivityTable(EventTable):
    HEADER = ("start", "end", "first_frame", "last_frame", "objects")

    def add(self, event: Event) -> None:
        if isinstance(event, Activity):
            frames = text_cell(event.first_frame.name), text_cell(event.last_frame.name)
            self.put(event.first_frame, event.start, event.end, *frames, event.objects)


class TotalsTable:
    """A row for each line and zone, and for what the `source` has missed. `total` counts crossings or visits.

    It is written in `scratch` and then moved to `path`, so a reader never sees half of it. Any thread may `publish`.
    """

    HEADER = ("kind", "name", "total", "left", "right", "seconds")

    def __init__(self, path: Path, scratch: Path, totals: Totals, source: Source) -> None:
        self.path, self.draft, self.totals, self.source = path, scratch / f".{path.name}", totals, source
        self.published: list[Sequence[object]] = []
        self.lock = Lock()

    def rows(self) -> Iterator[Sequence[object]]:
        yield self.HEADER
        for name, sums in self.totals.lines.items():
            left, right = sums["left"], sums["right"]
            yield "line", text_cell(name), left + right, left, right, ""
        for name, times in self.totals.zones.items():
            yield "zone", text_cell(name), times["visits"], "", "", f"{times['seconds']:.6f}"
        missed = self.source.missed()
        if missed.skipped_frames:
            yield "missed", "skipped frames", missed.skipped_frames, "", "", ""
        if missed.lost_spans:
            yield "missed", "lost footage", missed.lost_spans, "", "", f"{missed.lost_seconds:.6f}"

    def publish(self) -> None:
        with self.lock:
            if (rows := list(self.rows())) != self.published:
                write_table(self.draft, rows)
                self.draft.replace(self.path)
                self.published = rows


class RunCounter:
    """A `Writer` that tells its `listeners` of each event, and calls `on_event` with it.

    `scratch` is for what is not finished, if `folder` is in use meanwhile.
    """

    def __init__(
        self, folder: Path, source: Source, save: Collection[str], options: CountingOptions, scratch: Path | None = None
    ) -> None:
        self.options, self.totals = options, copy.deepcopy(options.before) or Totals(options.lines, options.zones)
        self.is_live = source.live
        self.on_event: Callable[[Event], None] = lambda _: None
        self.table: TotalsTable | None = None
        self.lines, self.zones = TrackCounter(source.size, options.lines), TrackCounter(source.size, (), options.zones)
        self.spans = None if WITH_MOTION.isdisjoint(save) else ActivitySpans(options.gap)
        self.listeners: list[Listener] = []
        if "counts" in save:
            self.listeners.append(CrossingTable(folder / "crossings.csv", source.live))
            self.listeners.append(VisitTable(folder / "visits.csv", source.live))
            self.table = TotalsTable(folder / "counts.csv", scratch or folder, self.totals, source)
            self.publish()
        if "activity" in save:
            self.listeners.append(ActivityTable(folder / "activity.csv", source.live))
        if "clips" in save:
            from torchsal.results.videos.excerpts import Excerpts  # Only the videos need PyAV.

            self.listeners.append(Excerpts(folder / "clips", source, options.pad))

    def write(self, record: FrameRecord) -> None:
        start = float(record.stamp.time)
        now = FrameTime(record.stamp, start, start + float(record.stamp.duration))
        # The lines also see the frames beyond a part's ends, so that the parts' crossings add up to the whole's.
        for step, objects in enumerate([*record.before, record.objects, *record.after], -len(record.before)):
            shift = step * (now.end - now.start)
            then = FrameTime(None if step else now.frame, now.start + shift, now.end + shift)
            self.tell(self.lines.update(then, [one.id for one in objects], [one.box for one in objects], record.shot))
        ids = [one.id for one in record.objects]
        self.tell(self.zones.update(now, ids, [one.box for one in record.objects], record.shot))
        if self.spans:
            self.tell(self.spans.update(now, ids, [one.motion for one in record.objects]))

    def tell(self, events: Iterable[Event]) -> None:
        for event in events:
            if isinstance(event, Crossing) and event.frame is None:
                continue  # It belongs to another part.
            self.totals.add(event)
            self.on_event(event)
            for listener in self.listeners:
                listener.add(event)
            if self.is_live:
                self.publish()

    def publish(self) -> None:
        """Bring `counts.csv` up to date."""
        if self.table:
            self.table.publish()

    def found(self) -> dict[str, Any]:
        """Return the totals of what was counted, for the manifest."""
        totals: dict[str, Any] = vars(self.totals) | ({} if self.spans else {"activity": {}})
        return {kind: sums for kind, sums in totals.items() if sums}

    def finish(self) -> None:
        self.tell([*self.lines.finish(), *self.zones.finish(), *(self.spans.finish() if self.spans else ())])
        self.publish()
        for listener in self.listeners:
            listener.finish()

    def close(self) -> None:
        for listener in self.listeners:
            listener.close()
