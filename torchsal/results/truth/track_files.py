"""Reads tracks as rows of `frame, id, x1, y1, x2, y2`, whose frames and pixels count from 0."""

import csv
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from torchsal.io.errors import FileError

MOT_COLUMNS = "frame, id, left, top, width, height"
DISTRACTORS = (2, 7, 8, 12)  # MOTChallenge's classes: a person on a vehicle, a static one, a look-alike, a reflection.
MOT20_DISTRACTORS = (*DISTRACTORS, 6)  # MOT20 adds prams and bicycles.
BEFORE_MOT20 = re.compile(r"MOT[-_ ]?(20)?1[567](?!\d)", re.IGNORECASE)


class TrueTracks(NamedTuple):
    """The `objects` to find, and the `distractors` that it is no fault to find."""

    objects: Tensor
    distractors: Tensor


@contextmanager
def _table(path: Path) -> Iterator[Iterator[list[str]]]:
    """Yield a file's rows that are not empty. A `ValueError` in the block is blamed on the current line."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise FileError(f"{path}: is saved as UTF-16, or is not text; save it as UTF-8")
    separator = next((one for one in ";\t," if one in text.strip().partition("\n")[0].strip()), " ")
    rows = csv.reader(text.splitlines(), delimiter=separator, skipinitialspace=True)
    try:
        yield ([cell.strip() for cell in row] for row in rows if "".join(row).strip())
    except (ValueError, csv.Error) as error:
        raise FileError(f"{path}: line {max(rows.line_num, 1)}: {error}") from error


def _number(cell: str) -> float:
    try:  # A comma that is not before three digits cannot mark thousands, so it is a locale's decimal sign.
        if math.isfinite(value := float(re.sub(r",(?!\d{3}$)", ".", cell))):
            return value
    except ValueError:
        pass
    raise ValueError(f"expected a number such as 1234.5, got {cell!r}")


def _mot_rows(path: Path) -> Tensor:
    """Return `(n, 8)`: the six columns of tracks, whether a row counts, and its class if it has one."""
    found: dict[tuple[float, float], list[float]] = {}
    with _table(path) as rows:
        for row in rows:
            if not found and row[0].lstrip("#<").strip().lower().startswith("frame"):  # The format has no header.
                continue
            while not row[-1]:
                row.pop()
            if len(row) < 6 or len(row) > 10:
                raise ValueError(f"expected MOTChallenge's {MOT_COLUMNS} and up to four more, got {len(row)} cells")
            frame, number, left, top, width, height, *rest = map(_number, row)
            if frame < 1 or frame % 1 or number < 0 or number % 1:
                raise ValueError(f"expected a whole frame from 1 and a whole id from 0, got {row[0]} and {row[1]}")
            if width < 0 or height < 0:
                raise ValueError(f"expected a width and a height from 0, got {row[4]} and {row[5]}")
            if (frame, number) in found:
                raise ValueError(f"a second row for id {row[1]} in frame {row[0]}")
            box = left - 1, top - 1, left - 1 + width, top - 1 + height
            # With ten columns, the last three are a place in the world.
            found[frame, number] = [frame - 1, number, *box, rest[0] if rest else 1, rest[1] if len(rest) == 3 else 1]
    return torch.tensor(list(found.values()), dtype=torch.float64).view(-1, 8)


def read_mot(path: Path) -> Tensor:
    """Read a tracker's results in MOTChallenge's format."""
    return _mot_rows(path)[:, :6]


def read_mot_truth(path: Path) -> TrueTracks:
    """Read ground truth in MOTChallenge's format. A row with 0 in its seventh column is not to be found.

    The distractors are MOT20's, unless the path names an earlier benchmark. The file itself does not say.
    """
    rows = _mot_rows(path)
    counted = rows[:, 6] != 0
    if not counted.any():
        raise FileError(f"{path}: holds no true boxes")
    classes = DISTRACTORS if BEFORE_MOT20.search(str(path.absolute())) else MOT20_DISTRACTORS
    return TrueTracks(rows[counted, :6], rows[~counted & torch.isin(rows[:, 7], torch.tensor(classes)), :6])


def read_tracks(path: Path, fps: float) -> Tensor:
    """Read `tracks.csv`. A video's frames are named by their index. Those of a folder lie at steps of its `fps`."""
    columns = ["frame", "time", "id", "x1", "y1", "x2", "y2"]
    with _table(path) as rows:
        header = [cell.lower() for cell in next(rows, [])]
        if not set(columns) <= set(header):
            raise ValueError(f"expected a header with {', '.join(columns)}")
        names, numbers = [], []
        for row in rows:
            if len(row) != len(header):
                raise ValueError(f"expected {len(header)} cells, got {len(row)}")
            name, *cells = (row[header.index(column)] for column in columns)
            names.append(name)
            numbers.append([_number(cell) for cell in cells])
    tracks = torch.tensor(numbers, dtype=torch.float64).view(-1, 6)
    steps = tracks[:, 0] * fps
    indices = tracks.new_tensor([int(name) if name.isdecimal() else math.nan for name in names])
    ahead = indices - steps  # The files of a folder may be numbered too, but from 1 or more.
    in_folder = ahead.isnan().any() or (len(ahead) and ahead.min() > 0.5 and ahead.max() - ahead.min() < 0.01)
    tracks[:, 0] = steps.round() if in_folder else indices
    return tracks
