"""Reads text files that may have been through an editor or a spreadsheet."""

import csv
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from torchsal.io.errors import FileError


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
