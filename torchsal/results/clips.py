"""Writes the table of a batch's clips."""

import csv
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

from torchsal.io.errors import FileError
from torchsal.io.images import natural_key
from torchsal.results.manifest import read_manifest
from torchsal.results.output import holds_results, result_file
from torchsal.results.tables import Table, text_cell

CLIPS = "clips.csv"


class ClipRow(NamedTuple):
    """A clip's `name` under the output folder, and its `outcome`."""

    name: str
    outcome: str


class ClipTable(Table):
    HEADER = ("clip", "outcome", "objects", "active_seconds")


def _earlier_rows(path: Path) -> dict[str, list[str]] | None:
    """Return the rows of a table by clip, or None if the file is not as torchsal leaves one."""
    if not path.exists():
        return {}
    if not path.is_file():
        return None
    with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
        rows = [row for row in csv.reader(file) if row]
    ours = rows[:1] == [list(ClipTable.HEADER)] and all(len(row) == len(ClipTable.HEADER) for row in rows)
    return {row[0]: row for row in rows[1:]} if ours else None


def write_clips(folder: Path, clips: Iterable[ClipRow]) -> Path:
    """Bring `clips.csv` in `folder` up to date, and return its path. If that file is the user's, take the next name.

    A row describes the results in the folder, so it stays when its clip fails and leaves them as they were.
    """
    paths = (folder / (CLIPS if number == 1 else f"clips-{number}.csv") for number in count(1))
    path, rows = next((path, rows) for path in paths if (rows := _earlier_rows(path)) is not None)
    for name, outcome in clips:
        if outcome == "failed" and text_cell(name) in rows and holds_results(folder / name):
            continue
        manifest = None
        with suppress(FileError, OSError):  # A folder that was changed meanwhile costs the others no row.
            manifest = None if outcome == "failed" else read_manifest(folder / name)
        found = (manifest and manifest.found) or {}
        rows[text_cell(name)] = [text_cell(name), outcome, *(found.get(key, "") for key in ClipTable.HEADER[2:])]
    with result_file(path, overwrite=True) as staged:
        table = ClipTable(staged)
        table.rows.writerows(rows[name] for name in sorted(rows, key=natural_key))
        table.finish()
    return path
