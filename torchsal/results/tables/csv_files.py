"""What the CSV files have in common."""

import csv
import io
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from torchsal.io.errors import FileError
from torchsal.io.frames import Stamp
from torchsal.results.record import Writer

# A spreadsheet runs a cell that starts like this as a formula. An apostrophe in front makes it text.
FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r\n])")
MAX_ROW_BYTES = 65_536  # The bytes at a table's end that are read to find its last row.


def escape_cell(text: str) -> str:
    """Return a cell that a spreadsheet shows as `text`, and never runs."""
    return "'" + text if FORMULA.match(text) else text


def unescape_cell(cell: str) -> str:
    """Undo `escape_cell`."""
    return cell.removeprefix("'") if FORMULA.match(cell) else cell


def pixel_cells(values: Iterable[float]) -> list[str]:
    return [f"{round(value, 2):.7g}" for value in values]


def frame_cells(stamp: Stamp) -> tuple[str, str]:
    """Return the columns `frame` and `time`."""
    return escape_cell(stamp.name), f"{float(stamp.time):.6f}"


def write_table(path: Path, rows: Iterable[Iterable[object]]) -> None:
    with path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
        csv.writer(file).writerows(rows)


def read_table(path: Path) -> Iterator[list[str]]:
    """Yield the header and the rows of a table, if it exists."""
    with suppress(FileNotFoundError), path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
        yield from filter(None, csv.reader(file))


def last_rows(path: Path) -> Iterator[list[str]]:
    """Yield the rows near the end of a table, without reading it all."""
    with path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - MAX_ROW_BYTES, 0))
        yield from csv.reader(line.decode("utf-8", "surrogateescape") for line in file.readlines()[1:])


def end_last_row(path: Path, is_whole: bool) -> None:
    """Make a table end with a line break. A last row without one is dropped, unless it `is_whole`."""
    with path.open("r+b") as file:
        start = file.seek(max(file.seek(0, os.SEEK_END) - MAX_ROW_BYTES, 0))
        if (tail := file.read()) and not tail.endswith(b"\n"):
            if is_whole:
                file.write(b"\r\n")
            else:
                file.truncate(start + tail.rfind(b"\n") + 1)


class _AtomicRowFile:
    """A file to which each `write` adds a whole row at once, or nothing if the disk is full."""

    def __init__(self, path: Path) -> None:
        self.file = io.FileIO(path, "a")

    def write(self, row: str) -> None:
        data = row.encode("utf-8", "surrogateescape")
        written = 0
        try:
            while data[written:]:
                written += self.file.write(data[written:])
        except OSError:
            self.file.truncate(self.file.tell() - written)
            raise


class Table(Writer):
    """The base of a writer of CSV in UTF-8. It adds to the rows that the file has.

    A `live` table has a last column `clock`: the local time, with its offset, at which the row's frame arrived.
    """

    header: Sequence[str] = ()

    def __init__(self, path: Path, live: bool = False) -> None:
        header, earlier = [*self.header, "clock"] if live else [*self.header], next(read_table(path), None)
        if self.header and earlier not in (None, header):
            raise FileError(f"{path}: its columns were changed, so no rows can be added; move it away")
        self.path, self.live, self.output = path, live, _AtomicRowFile(path)
        self.rows = csv.writer(self.output)
        if self.header and earlier is None:
            self.rows.writerow(header)

    def add_row(self, stamp: Stamp, *cells: object) -> None:
        """Write a row, followed by the clock of the frame with this `stamp` if it has one."""
        self.rows.writerow([*cells, clock.isoformat(timespec="milliseconds")] if (clock := stamp.clock) else cells)

    def close(self) -> None:
        self.output.file.close()
