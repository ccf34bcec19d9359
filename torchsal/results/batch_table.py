"""Writes the table of a batch's clips, with the totals of what was counted in each."""

import csv
import re
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from torchsal.io.errors import FileError
from torchsal.io.images import natural_key
from torchsal.results.manifest import read_manifest
from torchsal.results.output import holds_results, result_file
from torchsal.results.tables import Table, text_cell

CLIPS = "clips.csv"
COLUMNS = ["clip", "outcome", "objects", "active_seconds"]
# Totals follow in pairs of columns. Here a null character stands between the two names.
TOTALS = re.compile(r"(.+) left\0\1 right|(.+) visits\0\2 seconds|activity_spans\0activity_seconds", re.DOTALL)

Cells = dict[str, Any]


def _earlier_rows(path: Path) -> dict[str, Cells] | None:
    """Return the rows of a table by clip, or None if the file is not as torchsal leaves one."""
    if not path.exists():
        return {}
    if not path.is_file():
        return None
    with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
        header, *rows = [row for row in csv.reader(file) if row] or [[]]
    pairs = ("\0".join(header[start : start + 2]) for start in range(len(COLUMNS), len(header), 2))
    if header[: len(COLUMNS)] != COLUMNS or not all(map(TOTALS.fullmatch, pairs)):
        return None
    if any(len(row) != len(header) for row in rows):
        return None
    return {row[0]: dict(zip(header, row, strict=True)) for row in rows}


def _cells(found: dict[str, Any]) -> Cells:
    """Return what a manifest has `found`, by column."""
    cells = {column: found.get(column) for column in COLUMNS[2:]}
    cells |= {f"activity_{unit}": total for unit, total in found.get("activity", {}).items()}
    for name, sums in (*found.get("lines", {}).items(), *found.get("zones", {}).items()):
        cells |= {text_cell(f"{name} {unit}"): total for unit, total in sums.items()}
    return cells


def write_batch_table(folder: Path, outcomes: Iterable[tuple[str, str]]) -> Path:
    """Bring `clips.csv` in `folder` up to date with each clip's name and outcome, and return its path.

    If that file is the user's, take the next name. A row describes the results in the folder, so it stays when its clip
    fails and leaves them as they were.
    """
    paths = (folder / (CLIPS if number == 1 else f"clips-{number}.csv") for number in count(1))
    path, rows = next((path, rows) for path in paths if (rows := _earlier_rows(path)) is not None)
    for name, outcome in outcomes:
        if outcome == "failed" and text_cell(name) in rows and holds_results(folder / name):
            continue
        manifest = None
        with suppress(FileError, OSError):  # A folder that was changed meanwhile costs the others no row.
            manifest = None if outcome == "failed" else read_manifest(folder / name)
        found = (manifest and manifest.found) or {}
        rows[text_cell(name)] = {"clip": text_cell(name), "outcome": outcome, **_cells(found)}
    ordered = [rows[name] for name in sorted(rows, key=natural_key)]
    columns = dict.fromkeys([*COLUMNS, *(column for row in ordered for column, cell in row.items() if cell != "")])
    with result_file(path, overwrite=True) as staged:
        table = Table(staged)
        table.rows.writerows([columns, *(map(row.get, columns) for row in ordered)])
        table.finish()
    return path
