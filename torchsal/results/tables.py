"""What the CSV files have in common."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from torchsal.io.source import Stamp

# A spreadsheet runs a cell that starts like this as a formula. An apostrophe in front makes it text.
FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r\n])")


def text_cell(text: str) -> str:
    return "'" + text if FORMULA.match(text) else text


def pixel_cells(values: Iterable[float]) -> list[str]:
    return [f"{round(value, 2):.7g}" for value in values]


def clock_cells(stamp: Stamp) -> list[str]:
    """Return the last cell of a live table's row: the local time, with its offset. Other tables have none."""
    return [clock.isoformat(timespec="milliseconds")] if (clock := stamp.clock) else []


class Table:
    """The base of a `Writer` of CSV in UTF-8. Each row reaches the disk at once, whole.

    A `live` table has one more column, for `clock_cells`.
    """

    HEADER: Sequence[str] = ()

    def __init__(self, path: Path, live: bool = False) -> None:
        self.file = path.open("w", buffering=1, encoding="utf-8", errors="surrogateescape", newline="")
        self.rows = csv.writer(self.file)
        if self.HEADER:
            self.rows.writerow([*self.HEADER, "clock"] if live else self.HEADER)

    def finish(self) -> None:
        self.file.close()

    def close(self) -> None:
        self.file.close()
