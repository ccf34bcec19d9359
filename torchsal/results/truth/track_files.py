"""Reads tracks as rows of `frame, id, x1, y1, x2, y2`, whose frames and pixels count from 0."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from torchsal.io.errors import FileError
from torchsal.results.truth.text_files import csv_rows, read_utf8, select_columns

MOT_COLUMNS = "frame, id, left, top, width, height"
DISTRACTORS = (2, 7, 8, 12)  # MOTChallenge's classes of riders, static people, look-alikes and reflections.
MOT20_DISTRACTORS = (*DISTRACTORS, 6)  # MOT20 adds prams and bicycles.
BEFORE_MOT20 = re.compile(r"MOT[-_ ]?(20)?1[567](?!\d)", re.IGNORECASE)  # Names MOT15, MOT16 or MOT17.


class TrueTracks(NamedTuple):
    """The `objects` to find, and the `distractors` that it is no fault to find."""

    objects: Tensor
    distractors: Tensor


@contextmanager
def _open_table(path: Path) -> Iterator[Iterator[list[str]]]:
    """Yield a file's `csv_rows` with stripped cells, whichever of the usual separators it has."""
    text = read_utf8(path)
    separator = next((mark for mark in ";\t," if mark in text.strip().partition("\n")[0].strip()), " ")
    with csv_rows(path, text.splitlines(), delimiter=separator, skipinitialspace=True) as rows:
        yield ([cell.strip() for cell in row] for row in rows)


def _parse_number(cell: str) -> float:
    try:  # A comma that is not before three digits cannot mark thousands, so it is a locale's decimal sign.
        if math.isfinite(value := float(re.sub(r",(?!\d{3}$)", ".", cell))):
            return value
    except ValueError:
        pass
    raise ValueError(f"expected a number such as 1234.5, got {cell!r}")


def _read_mot_rows(path: Path) -> Tensor:
    """Return `(n, 8)`: the six columns of tracks, whether a row counts, and its class if it has one."""
    boxes: dict[tuple[float, float], list[float]] = {}
    with _open_table(path) as rows:
        for row in rows:
            if not boxes and row[0].lstrip("#<").strip().lower().startswith("frame"):  # The format has no header.
                continue
            while not row[-1]:
                row.pop()
            if len(row) < 6 or len(row) > 10:
                raise ValueError(f"expected MOTChallenge's {MOT_COLUMNS} and up to four more, got {len(row)} cells")
            frame, track_id, left, top, width, height, *rest = map(_parse_number, row)
            if frame < 1 or frame % 1 or track_id < 0 or track_id % 1:
                raise ValueError(f"expected a whole frame from 1 and a whole id from 0, got {row[0]} and {row[1]}")
            if width < 0 or height < 0:
                raise ValueError(f"expected a width and a height from 0, got {row[4]} and {row[5]}")
            if (frame, track_id) in boxes:
                raise ValueError(f"a second row for id {row[1]} in frame {row[0]}")
            box = left - 1, top - 1, left - 1 + width, top - 1 + height
            # With ten columns, the last three are a place in the world.
            counted, category = rest[0] if rest else 1, rest[1] if len(rest) == 3 else 1
            boxes[frame, track_id] = [frame - 1, track_id, *box, counted, category]
    return torch.tensor(list(boxes.values()), dtype=torch.float64).view(-1, 8)


def read_mot(path: Path) -> Tensor:
    """Read a tracker's results in MOTChallenge's format."""
    return _read_mot_rows(path)[:, :6]


def read_mot_truth(path: Path) -> TrueTracks:
    """Read ground truth in MOTChallenge's format. A row with 0 in its seventh column is not to be found.

    The distractors are MOT20's, unless the path names an earlier benchmark. The file itself does not say.
    """
    rows = _read_mot_rows(path)
    counted = rows[:, 6] != 0
    if not counted.any():
        raise FileError(f"{path}: holds no true boxes")
    classes = DISTRACTORS if BEFORE_MOT20.search(str(path.absolute())) else MOT20_DISTRACTORS
    return TrueTracks(rows[counted, :6], rows[~counted & torch.isin(rows[:, 7], torch.tensor(classes)), :6])


def read_tracks(path: Path, fps: float) -> Tensor:
    """Read `tracks.csv`. A video's frames are named by their index. Those of a folder lie at steps of its `fps`."""
    names, numbers = [], []
    with _open_table(path) as rows:
        for name, *cells in select_columns(rows, ["frame", "time", "id", "x1", "y1", "x2", "y2"]):
            names.append(name)
            numbers.append([_parse_number(cell) for cell in cells])
    tracks = torch.tensor(numbers, dtype=torch.float64).view(-1, 6)
    steps = tracks[:, 0] * fps
    indices = tracks.new_tensor([int(name) if name.isdecimal() else math.nan for name in names])
    offsets = indices - steps  # The files of a folder may be numbered too, but from 1 or more.
    is_folder = offsets.isnan().any() or (len(offsets) and offsets.min() > 0.5 and offsets.max() - offsets.min() < 0.01)
    tracks[:, 0] = steps.round() if is_folder else indices
    return tracks
