"""Writes the table of a batch's clips, with the totals of what was counted in each."""

import re
from collections.abc import Iterable
from itertools import count
from pathlib import Path
from typing import Any

from torchsal.io.errors import FileError
from torchsal.io.files.images import natural_key
from torchsal.results.folder import holds_results, staged_file
from torchsal.results.manifest import read_manifest
from torchsal.results.tables.csv_files import escape_cell, read_table, unescape_cell, write_table

BATCH_TABLE = "clips.csv"
COLUMNS = ["clip", "outcome", "objects", "active_seconds"]
# Matches a pair of the further columns, such as `door left` and `door right`, joined by a null character.
TOTAL_COLUMNS = re.compile(r"(.+) left\0\1 right|(.+) visits\0\2 seconds|(activity|lost)_spans\0\3_seconds", re.DOTALL)

Cells = dict[str, Any]


def _read_rows(path: Path) -> dict[str, Cells] | None:
    """Return the rows of a table by clip, or None if the file is not as torchsal leaves one."""
    if not path.exists():
        return {}
    if not path.is_file():
        return None
    header, *rows = list(read_table(path)) or [[]]
    pairs = ("\0".join(header[start : start + 2]) for start in range(len(COLUMNS), len(header), 2))
    if header[: len(COLUMNS)] != COLUMNS or not all(map(TOTAL_COLUMNS.fullmatch, pairs)):
        return None
    if any(len(row) != len(header) for row in rows):
        return None
    return {row[0]: dict(zip(header, row, strict=True)) for row in rows}


def _summary_cells(summary: dict[str, Any]) -> Cells:
    """Return the cells for a manifest's `found`, by column."""
    cells = {column: summary.get(column) for column in COLUMNS[2:]}
    cells |= {f"activity_{unit}": total for unit, total in summary.get("activity", {}).items()}
    cells |= {column: total for column, total in summary.get("missed", {}).items() if column.startswith("lost")}
    for name, sums in (*summary.get("lines", {}).items(), *summary.get("zones", {}).items()):
        cells |= {escape_cell(f"{name} {unit}"): total for unit, total in sums.items()}
    return cells


def _read_summary(folder: Path) -> dict[str, Any] | None:
    """Return the `found` of the manifest in `folder`, or None if no manifest can be read there."""
    try:
        manifest = read_manifest(folder)
    except (FileError, OSError):
        return None
    return None if manifest is None else manifest.found or {}


def _is_same(cell: str, total: float | None) -> bool:
    try:
        return float(cell) == total  # A spreadsheet may write a number in another way.
    except ValueError:
        return cell == "" and total is None


def _is_edited(row: Cells, folder: Path) -> bool:
    """Return whether a row says something else than its clip's results in `folder` do."""
    totals = list(row)[2:]
    if row["outcome"] == "failed":
        return any(row[column] for column in totals)
    if row["outcome"] not in ("done", "skipped"):
        return True
    summary = _read_summary(folder / unescape_cell(row["clip"]))
    cells = _summary_cells(summary or {})
    return summary is not None and not all(_is_same(row[column], cells.get(column)) for column in totals)


class BatchTable:
    """`clips.csv` in `folder`, or the next name if a user has changed that file.

    Make it before the clips run, while their manifests still say what the table was written from.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.path, self.rows = self.find_unedited_table()

    def find_unedited_table(self) -> tuple[Path, dict[str, Cells]]:
        paths = (self.folder / (BATCH_TABLE if number == 1 else f"clips-{number}.csv") for number in count(1))
        tables = ((path, rows) for path in paths if (rows := _read_rows(path)) is not None)
        return next(table for table in tables if not any(_is_edited(row, self.folder) for row in table[1].values()))

    def write(self, outcomes: Iterable[tuple[str, str]]) -> Path:
        """Bring the table up to date with each clip's name and outcome, and return its path.

        A row describes the results in the folder, so it stays when its clip fails and leaves them as they were.
        """
        path, rows = (self.path, self.rows) if _read_rows(self.path) == self.rows else self.find_unedited_table()
        for name, outcome in outcomes:
            if outcome == "failed" and escape_cell(name) in rows and holds_results(self.folder / name):
                continue
            summary = None if outcome == "failed" else _read_summary(self.folder / name)
            rows[escape_cell(name)] = {"clip": escape_cell(name), "outcome": outcome, **_summary_cells(summary or {})}
        ordered = [rows[name] for name in sorted(rows, key=natural_key)]
        columns = dict.fromkeys([*COLUMNS, *(column for row in ordered for column, cell in row.items() if cell != "")])
        with staged_file(path, overwrite=True) as staged:
            write_table(staged, [columns, *(map(row.get, columns) for row in ordered)])
        return path
