"""What the CSV files have in common."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

# A spreadsheet runs a cell that starts like this as a formula. An apostrophe in front makes it text.
FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r\n])")


def text_cell(text: str) -> str:
    return "'" + text if FORMULA.match(text) else text


def pixel_cells(values: Iterable[float]) -> list[str]:
    return [f"{round(value, 2):.7g}" for value in values]


class Table:
    """The base of a `Writer` of CSV in UTF-8."""

    HEADER: Sequence[str] = ()

    def __init__(self, path: Path) -> None:
        self.file = path.open("w", encoding="utf-8", errors="surrogateescape", newline="")
        self.rows = csv.writer(self.file)
        if self.HEADER:
            self.rows.writerow(self.HEADER)

    def finish(self) -> None:
        self.file.close()

    def close(self) -> None:
        self.file.close()
