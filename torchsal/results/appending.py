"""Finds where an earlier live run left off, however it ended, for `--append`."""

import csv
import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from fractions import Fraction
from pathlib import Path
from typing import Any

from torchsal.counting.events import Activity, Crossing, Totals, ZoneVisit
from torchsal.io.damage import Damage, add_damage
from torchsal.io.errors import FileError
from torchsal.io.frame_size import describe_size
from torchsal.io.live.timestamps import ResumePoint
from torchsal.results.manifest import Manifest, find_live_pictures
from torchsal.results.recording import Position
from torchsal.results.tables.csv_files import end_last_row, last_rows, read_table, unescape_cell

MAY_DIFFER = ("start", "end", "lag", "fps", "partial", "rate", "short_side")
"""The settings that do not change what a row means."""
MIN_FRAME_SECONDS = 1e-3  # The least time between two frames, in seconds.


def _to_fraction(seconds: float) -> Fraction:
    return Fraction(round(seconds * 10**6), 10**6)


def _rows_by_column(path: Path, rows: Iterable[list[str]]) -> Iterator[dict[str, str]]:
    """Yield a table's `rows` by the names of its columns, without the header."""
    header = next(read_table(path), [])
    return (dict(zip(header, row, strict=True)) for row in rows if row != header and len(row) == len(header))


class EarlierRun:
    """The live run whose `manifest` lies in `folder`. Raises unless a run with these `settings` can go on from it.

    Attributes:
        position: where the next run begins.
        resumption: where the next run's source begins.
        totals: what was counted.
    """

    def __init__(self, folder: Path, manifest: Manifest, settings: dict[str, Any]) -> None:
        if manifest.live is None:
            raise FileError(f"{folder}: holds the results of a file; --append goes on only from a live run")
        self.folder, self.manifest, self.live, self.found = folder, manifest, manifest.live, manifest.found or {}
        stored, settings = manifest.settings, json.loads(json.dumps(settings))
        if changed := [name for name in settings if name not in MAY_DIFFER and stored.get(name) != settings[name]]:
            advice = "--append needs the same options, which torchsal.json lists"
            raise FileError(f"{folder}: was recorded with other {', '.join(changed)}; {advice}")
        self.tables = [folder / name for name in manifest.files if name.endswith(".csv") and (folder / name).exists()]
        for path in (*self.tables, *(folder.glob("mot.txt") if "mot.txt" in manifest.files else ())):
            end_last_row(path, is_whole=manifest.complete)
        try:
            written = self._find_written_position()
            self.position = Position(**self.live["next"]) if "next" in self.live else written
            self.resumption, self.totals = self._find_resume_point(written.time), self._read_totals()
        except (KeyError, TypeError, ValueError, csv.Error) as error:
            raise FileError(f"{folder}: its manifest or a table was changed, so it cannot go on ({error!r})") from error

    def check_size(self, size: tuple[int, int]) -> None:
        """Raise unless frames of this height and width match the recording's."""
        width, height = self.live.get("size", size[::-1])
        if (height, width) != size:
            sizes = f"at {describe_size((height, width))}, and the source now sends {describe_size(size)}"
            raise FileError(f"{self.folder}: was recorded {sizes}; choose another output folder")

    def _find_written_position(self) -> Position:
        """Return how far the files go. After a kill that is further than the manifest had counted."""
        frame, time = self.live["frames"] + self.live["skipped"], self.live.get("seconds", 0.0)
        next_id, shot = (self.found.get("objects") or 0) + 1, 0
        has_position = "next" in self.live  # 0.3.0 noted none, so its tables are read whole.
        if has_position and self.manifest.complete:
            return Position(frame, time, next_id, shot)
        for path in self.tables:
            for row in _rows_by_column(path, last_rows(path) if has_position else read_table(path)):
                frame = max(frame, int(row.get("frame") or row.get("last_frame") or 0) + 1)
                time = max(time, float(row.get("time") or row.get("end") or 0) + MIN_FRAME_SECONDS)
                next_id, shot = max(next_id, int(row.get("id", 0)) + 1), max(shot, int(row.get("shot", 0)) + 1)
        listed = set() if has_position else set(self.manifest.expand_files(self.folder))
        for inner in {f"{name.partition('/')[0]}/" for name in listed if "/" in name}:
            pictures = find_live_pictures(self.folder, inner)
            frame = max(frame, 0, *(number + 1 for name, number in pictures.items() if name in listed))
        return Position(frame, time, next_id, shot)

    def _find_resume_point(self, seconds_written: float) -> ResumePoint:
        spans = self.manifest.damage or ()
        damage = [Damage(span["kind"], _to_fraction(span["start"]), _to_fraction(span["end"])) for span in spans]
        if seconds_written < self.position.time:  # It was killed before it had used all that it had reserved.
            add_damage(damage, Damage("lost", _to_fraction(seconds_written), _to_fraction(self.position.time)))
        started, time = datetime.fromisoformat(self.live["started"]), _to_fraction(self.position.time)
        return ResumePoint(started, self.position.frame, time, self.live["skipped"], tuple(damage))

    def _read_totals(self) -> Totals:
        """Return the manifest's totals, or those of the tables where a kill has left more in them."""
        totals, settings = Totals(), self.manifest.settings
        totals.lines = {line["name"]: {"left": 0, "right": 0} for line in settings["lines"]}
        totals.zones = {zone["name"]: {"visits": 0, "seconds": 0.0} for zone in settings["zones"]}
        for path in self.tables:
            if not self.manifest.complete and path.stem in ("crossings", "visits", "activity"):
                for row in _rows_by_column(path, read_table(path)):
                    totals.add(_parse_event(row))
        pairs = [(totals.activity, self.found.get("activity", {}))]
        for kind in ("lines", "zones"):
            pairs += [(sums, self.found.get(kind, {}).get(name, {})) for name, sums in vars(totals)[kind].items()]
        for sums, in_manifest in pairs:
            sums.update({unit: max(value, in_manifest.get(unit, 0)) for unit, value in sums.items()})
        return totals


def _parse_event(row: dict[str, Any]) -> Crossing | ZoneVisit | Activity:
    """Return as much of the event in a table's `row` as `Totals` needs."""
    if "line" in row:
        return Crossing(None, 0.0, unescape_cell(row["line"]), 0, row["direction"])
    start, end = float(row["start"]), float(row["end"])
    if "zone" in row:
        return ZoneVisit(unescape_cell(row["zone"]), 0, start, end, None)
    return Activity(start, end, None, None, 0)
