"""Counts a run's objects once, for the tables, the clips and the report."""

import copy
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from pathlib import Path
from threading import Lock
from typing import Any, NamedTuple

from torchsal.counting.activity import GAP, PAD, ActivitySpans
from torchsal.counting.counter import TrackCounter
from torchsal.counting.events import Activity, Crossing, Event, FrameTime, Totals, ZoneVisit
from torchsal.counting.shapes import Line, Zone
from torchsal.io.damage import MissedFootage
from torchsal.io.source import Source
from torchsal.results.record import Detection, FrameRecord, Writer
from torchsal.results.tables.csv_files import escape_cell, write_table
from torchsal.results.tables.rows import EventTable

WITH_MOTION = {"activity", "clips", "report"}
"""The outputs that need each `Detection`'s motion."""


class CountingOptions(NamedTuple):
    """What `--line`, `--zone`, `--gap` and `--pad` give, and with `--append` the totals of the earlier run."""

    lines: tuple[Line, ...] = ()
    zones: tuple[Zone, ...] = ()
    gap: float = GAP
    pad: float = PAD
    earlier_totals: Totals | None = None


def _total_rows(totals: Totals, missed: MissedFootage) -> Iterator[Sequence[object]]:
    """Yield the header of `counts.csv`, a row for each line and zone, and rows for what was `missed`."""
    yield "kind", "name", "total", "left", "right", "seconds"
    for name, sums in totals.lines.items():
        yield "line", escape_cell(name), sums["left"] + sums["right"], sums["left"], sums["right"], ""
    for name, visits in totals.zones.items():
        yield "zone", escape_cell(name), visits["visits"], "", "", f"{visits['seconds']:.6f}"
    if missed.skipped_frames:
        yield "missed", "skipped frames", missed.skipped_frames, "", "", ""
    if missed.lost_spans:
        yield "missed", "lost footage", missed.lost_spans, "", "", f"{missed.lost_seconds:.6f}"


class RunCounter(Writer):
    """Turns the frames' objects into crossings, visits and spans of activity, and writes the tables that `save` names.

    `scratch` is for what is not finished, if `folder` is in use meanwhile.

    Attributes:
        totals: the sums of all events so far.
        on_event: is called with each event. The report sets it.
        clip_spans: the spans of activity so far, if `save` has `clips`.
    """

    def __init__(
        self, folder: Path, source: Source, save: Collection[str], options: CountingOptions, scratch: Path | None = None
    ) -> None:
        self.folder, self.source, self.save, self.options = folder, source, save, options
        self.totals = copy.deepcopy(options.earlier_totals) or Totals(options.lines, options.zones)
        self.on_event: Callable[[Event], None] = lambda _: None
        self.clip_spans: list[Activity] = []
        self.lines, self.zones = TrackCounter(source.size, options.lines), TrackCounter(source.size, (), options.zones)
        self.spans = None if WITH_MOTION.isdisjoint(save) else ActivitySpans(options.gap)
        self.tables: dict[type, EventTable] = {}
        if "counts" in save:
            self.tables[Crossing] = EventTable(folder / "crossings.csv", source.live, Crossing)
            self.tables[ZoneVisit] = EventTable(folder / "visits.csv", source.live, ZoneVisit)
        if "activity" in save:
            self.tables[Activity] = EventTable(folder / "activity.csv", source.live, Activity)
        self.draft, self.draft_lock = (scratch or folder) / ".counts.csv", Lock()
        self.written_totals: list[Sequence[object]] = []
        self.write_totals()

    def write(self, record: FrameRecord) -> None:
        start = float(record.stamp.time)
        now = FrameTime(record.stamp, start, start + float(record.stamp.duration))
        # The lines also see the frames beyond a part's ends, so that the parts' crossings add up to the whole's.
        for step, objects in enumerate([*record.before, record.objects, *record.after], -len(record.before)):
            shift = step * (now.end - now.start)
            then = FrameTime(None if step else now.frame, now.start + shift, now.end + shift)
            self.add_events(self.lines.update(then, *_ids_and_boxes(objects), record.shot))
        ids, boxes = _ids_and_boxes(record.objects)
        self.add_events(self.zones.update(now, ids, boxes, record.shot))
        if self.spans:
            self.add_events(self.spans.update(now, ids, [detection.motion for detection in record.objects]))

    def add_events(self, events: Iterable[Event]) -> None:
        for event in events:
            if isinstance(event, Crossing) and event.frame is None:
                continue  # It belongs to another part.
            self.totals.add(event)
            self.on_event(event)
            if table := self.tables.get(type(event)):
                table.add(event)
            if isinstance(event, Activity) and "clips" in self.save:
                self.clip_spans.append(event)
            if self.source.live:
                self.write_totals()

    def write_totals(self) -> None:
        """Bring `counts.csv` up to date, if it is saved. Any thread may do so, and a reader never sees half of it."""
        with self.draft_lock:
            rows = list(_total_rows(self.totals, self.source.missed())) if "counts" in self.save else []
            if rows != self.written_totals:
                write_table(self.draft, rows)
                self.draft.replace(self.folder / "counts.csv")
                self.written_totals = rows

    def summary(self) -> dict[str, Any]:
        """Return the totals of what was counted, for the manifest."""
        totals: dict[str, Any] = vars(self.totals) | ({} if self.spans else {"activity": {}})
        return {kind: sums for kind, sums in totals.items() if sums}

    def finish(self) -> None:
        self.add_events([*self.lines.finish(), *self.zones.finish(), *(self.spans.finish() if self.spans else ())])
        self.write_totals()
        for table in self.tables.values():
            table.finish()

    def close(self) -> None:
        for table in self.tables.values():
            table.close()


def _ids_and_boxes(objects: list[Detection]) -> tuple[list[int], list[list[float]]]:
    return [detection.id for detection in objects], [detection.box for detection in objects]
