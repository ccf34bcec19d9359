"""Reads `boxes.csv` and other text files, which may have been through an editor or a spreadsheet."""

import csv
import math
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torchsal.io.errors import FileError
from torchsal.results.tables.csv_files import unescape_cell


def read_utf8(path: Path) -> str:
    text = path.read_text(encoding="utf-8-sig", errors="surrogateescape")
    if "\0" in text:
        raise FileError(f"{path}: is saved as UTF-16, or is not text; save it as UTF-8")
    return text


@contextmanager
def csv_rows(path: Path, lines: Iterable[str], **dialect: Any) -> Iterator[Iterator[list[str]]]:
    """Yield the rows in a file's `lines` that are not empty. A `ValueError` in the block names the current line."""
    reader = csv.reader(lines, **dialect)
    try:
        yield (row for row in reader if "".join(row).strip())
    except (ValueError, csv.Error) as error:
        raise FileError(f"{path}: line {max(reader.line_num, 1)}: {error}") from error


def select_columns(rows: Iterator[list[str]], columns: Sequence[str]) -> Iterator[list[str]]:
    """Yield the cells of these `columns` in each row after the header."""
    header = [cell.strip().lower() for cell in next(rows, [])]
    if not set(columns) <= set(header):
        raise ValueError(f"expected a header with {', '.join(columns[:-1])} and {columns[-1]}")
    for row in rows:
        if len(row) != len(header):
            raise ValueError(f"expected {len(header)} cells, got {len(row)}")
        yield [row[header.index(column)] for column in columns]


def read_boxes(path: Path, names: Iterable[str]) -> dict[str, list[float]]:
    """Return the box of each named frame, as zeros where there is no object. Each needs exactly one row."""
    stored: dict[str, list[float]] = {}
    with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
        separator = max(",;\t", key=file.readline().count)  # A spreadsheet saves with that of its locale.
        file.seek(0)
        with csv_rows(path, file, delimiter=separator) as rows:
            for frame, *corners in select_columns(rows, ["frame", "x1", "y1", "x2", "y2"]):
                if (name := unescape_cell(frame)) in stored:
                    raise ValueError(f"a second row for frame {name}")
                stored[name] = _parse_box([cell.strip() for cell in corners])
    boxes = {}
    for name in names:
        # A spreadsheet saves frame 00012 as 12.
        box = stored.get(name) or stored.get(str(int(name)) if name.isdecimal() else name)
        if box is None:
            raise FileError(f"{path}: no row for frame {name}")
        boxes[name] = box
    return boxes


def _parse_box(cells: list[str]) -> list[float]:
    # A comma before one or two digits cannot mark thousands, so it is a locale's decimal sign.
    box = [float(re.sub(r",(?=\d\d?$)", ".", cell)) for cell in cells] if any(cells) else [0.0] * 4
    if not all(map(math.isfinite, box)) or box[2] < box[0] or box[3] < box[1]:
        raise ValueError(f"{', '.join(cells)} is not a box x1, y1, x2, y2")
    return box
