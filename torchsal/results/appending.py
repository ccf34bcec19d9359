"""Finds where an earlier live run left off, however it ended, for `--append`."""

import csv
import json
from collections.abc import Iterable, Iterator
from datetime import datetime
from fractions import Fraction
from pathlib import Path
from typing import Any

from torchsal.counting.events import Activity, Crossing, Totals, ZoneVisit
from torchsal.io.damage import Damage, note
from torchsal.io.errors import FileError
from torchsal.io.live.timestamps import ResumePoint
from torchsal.io.source import describe_size
from torchsal.results.manifest import Manifest, pictures_in
from torchsal.results.recording import Position
from torchsal.results.tables.csv_files import cell_text, end_last_row, last_rows, read_table

MAY_DIFFER = ("start", "end", "lag", "fps", "partial")
"""The settings that do not change what a row means."""
LEAST_STEP = 1e-3  # Seconds between the times of two frames.


def _exact(seconds: float) -> Fraction:
    return Fraction(round(seconds * 10**6), 10**6)


def _by_column(path: Path, rows: Iterable[list[str]]) -> Iterator[dict[str, str]]:
    """Yield a table's `rows` by the names of its columns, without the header."""
    header = next(read_table(path), [])
    return (dict(zip(header, row, strict=True)) for row in rows if row != header and len(row) == len(header))


class EarlierRun:
    """The live run whose `manifest` lies in `folder`. Raises unless a run with these `settings` can go on from it.

    Attributes:
        live: that field of the manifest,
        found: and that one.
        position: where the next run begins.
        resumption: the same, for its source.
        totals: what was counted.
    """

    def __init__(self, folder: Path, manifest: Manifest, settings: dict[str, Any]) -> None:
        if manifest.live is None:
            raise FileError(f"{folder}: holds the results of a file; --append goes on only from a live run")
        self.folder, self.manifest, self.live, self.found = folder, manifest, manifest.live, manifest.found or {}
        self._check_settings(json.loads(json.dumps(settings)))
        self.tables = [folder / name for name in manifest.files if name.endswith(".csv") and (folder / name).exists()]
        for path in (*self.tables, *(folder.glob("mot.txt") if "mot.txt" in manifest.files else ())):
            end_last_row(path, is_whole=manifest.complete)
        try:
            written = self._written()
            self.position = Position(**self.live["next"]) if "next" in self.live else written
            self.resumption, self.totals = self._resumption(written.time), self._totals()
        except (KeyError, TypeError, ValueError, csv.Error) as error:
            raise FileError(f"{folder}: its manifest or a table was changed, so it cannot go on ({error!r})") from error

    def _check_settings(self, settings: dict[str, Any]) -> None:
        stored = self.manifest.settings
        if others := [name for name in settings if name not in MAY_DIFFER and stored.get(name) != settings[name]]:
            raise FileError(
                f"{self.folder}: was recorded with other {', '.join(others)}; "
                "--append needs the same options, which torchsal.json lists"
            )

    def check_size(self, size: tuple[int, int]) -> None:
        """Raise unless frames of this height and width match the recording's."""
        width, height = self.live.get("size", size[::-1])
        if (height, width) != size:
            raise FileError(
                f"{self.folder}: was recorded at {describe_size((height, width))}, "
                f"and the source now sends {describe_size(size)}; choose another output folder"
            )

    def _written(self) -> Position:
        """Return how far the files go. After a kill that is further than the manifest had counted."""
        frame, time = self.live["frames"] + self.live["skipped"], self.live.get("seconds", 0.0)
        number, shot = (self.found.get("objects") or 0) + 1, 0
        has_position = "next" in self.live  # 0.3.0 noted none, so its tables are read whole.
        if has_position and self.manifest.complete:
            return Position(frame, time, number, shot)
        for path in self.tables:
            for row in _by_column(path, last_rows(path) if has_position else read_table(path)):
                frame = max(frame, int(row.get("frame") or row.get("last_frame") or 0) + 1)
                time = max(time, float(row.get("time") or row.get("end") or 0) + LEAST_STEP)
                number, shot = max(number, int(row.get("id", 0)) + 1), max(shot, int(row.get("shot", 0)) + 1)
        ours = set() if has_position else set(self.manifest.files_in(self.folder))
        for inner in {f"{name.partition('/')[0]}/" for name in ours if "/" in name}:
            frame = max(frame, 0, *(one + 1 for name, one in pictures_in(self.folder, inner).items() if name in ours))
        return Position(frame, time, number, shot)

    def _resumption(self, seconds_written: float) -> ResumePoint:
        damage = [Damage(one["kind"], _exact(one["start"]), _exact(one["end"])) for one in self.manifest.damage or ()]
        if seconds_written < self.position.time:  # It was killed before it had used all that it had reserved.
            note(damage, Damage("lost", _exact(seconds_written), _exact(self.position.time)))
        started, time = datetime.fromisoformat(self.live["started"]), _exact(self.position.time)
        return ResumePoint(started, self.position.frame, time, self.live["skipped"], tuple(damage))

    def _totals(self) -> Totals:
        """Return the manifest's totals, or those of the tables where a kill has left more in them."""
        totals, counted = self._no_totals(), self._no_totals()
        for path in [] if self.manifest.complete else self.tables:
            for row in _by_column(path, read_table(path)) if path.stem in ("crossings", "visits", "activity") else ():
                counted.add(_event_in(row))
        pairs = [(totals.activity, counted.activity, self.found.get("activity", {}))]
        for kind in ("lines", "zones"):
            for name, sums in vars(totals)[kind].items():
                pairs.append((sums, vars(counted)[kind][name], self.found.get(kind, {}).get(name, {})))
        for sums, in_tables, noted in pairs:
            sums.update({unit: max(value, noted.get(unit, 0)) for unit, value in in_tables.items()})
        return totals

    def _no_totals(self) -> Totals:
        totals, settings = Totals(), self.manifest.settings
        totals.lines = {line["name"]: {"left": 0, "right": 0} for line in settings["lines"]}
        totals.zones = {zone["name"]: {"visits": 0, "seconds": 0.0} for zone in settings["zones"]}
        return totals


def _event_in(row: dict[str, Any]) -> Crossing | ZoneVisit | Activity:
    """Return as much of the event in a table's `row` as `Totals` needs."""
    if "line" in row:
        return Crossing(None, 0.0, cell_text(row["line"]), 0, row["direction"])
    start, end = float(row["start"]), float(row["end"])
    return (
        ZoneVisit(cell_text(row["zone"]), 0, start, end, None) if "zone" in row else Activity(start, end, None, None, 0)
    )
