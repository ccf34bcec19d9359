"""Writes and reads `boxes.csv`."""

import csv
import math
import re
from collections.abc import Iterable
from pathlib import Path

from torchsal.io.errors import FileError
from torchsal.results.record import FrameRecord
from torchsal.results.tables.csv_files import Table, cell_text, clock_cells, pixel_cells, text_cell

CORNERS = ("x1", "y1", "x2", "y2")


class BoxWriter(Table):
    """Writes one row a frame."""

    HEADER = ("frame", "time", *CORNERS, "confidence")

    def write(self, record: FrameRecord) -> None:
        name, time, _ = record.stamp
        corners = pixel_cells(record.box) if record.box else [""] * 4
        cells = text_cell(name), f"{float(time):.6f}", *corners, f"{record.confidence:.4f}"
        self.rows.writerow([*cells, *clock_cells(record.stamp)])


def read_boxes(path: Path, names: Iterable[str]) -> dict[str, list[float]]:
    """Return the box of each named frame, as zeros where there is no object. Each needs exactly one row."""
    found: dict[str, list[float]] = {}
    with path.open(encoding="utf-8-sig", errors="surrogateescape", newline="") as file:
        separator = max(",;\t", key=file.readline().count)  # A spreadsheet saves with that of its locale.
        file.seek(0)
        rows = csv.reader(file, delimiter=separator)
        try:
            header = [cell.strip().lower() for cell in next(rows, [])]
            if not {"frame", *CORNERS} <= set(header):
                raise ValueError("expected a header with frame, x1, y1, x2 and y2")
            for row in rows:
                if not "".join(row).strip():
                    continue
                if len(row) != len(header):
                    raise ValueError(f"expected {len(header)} cells, got {len(row)}")
                name = cell_text(row[header.index("frame")])
                if name in found:
                    raise ValueError(f"a second row for frame {name}")
                found[name] = _box([row[header.index(corner)].strip() for corner in CORNERS])
        except (ValueError, csv.Error) as error:
            raise FileError(f"{path}: line {max(rows.line_num, 1)}: {error}") from error
    boxes = {}
    for name in names:
        # A spreadsheet saves frame 00012 as 12.
        box = found.get(name) or found.get(str(int(name)) if name.isdecimal() else name)
        if box is None:
            raise FileError(f"{path}: no row for frame {name}")
        boxes[name] = box
    return boxes


def _box(cells: list[str]) -> list[float]:
    # A comma before one or two digits cannot mark thousands, so it is a locale's decimal sign.
    box = [float(re.sub(r",(?=\d\d?$)", ".", cell)) for cell in cells] if any(cells) else [0.0] * 4
    if not all(map(math.isfinite, box)) or box[2] < box[0] or box[3] < box[1]:
        raise ValueError(f"{', '.join(cells)} is not a box x1, y1, x2, y2")
    return box
