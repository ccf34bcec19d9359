"""Compare the counts on pedestrians with those from its true boxes, and list the spans of bottles.mp4.

python -m bench.counting
"""

import argparse
import csv
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import shapely
from torch import Tensor

from torchsal.cli import main as command
from torchsal.counting.counter import TrackCounter
from torchsal.counting.events import FrameTime, Totals
from torchsal.counting.shapes import Line, Zone
from torchsal.results.truth.track_files import read_mot, read_mot_truth

from .clips import SETS, print_table

SIZE, FPS = (576, 768), 7
LINES = [
    *(Line(f"x = {x}", (x, 576), (x, 0)) for x in (150, 250, 350, 450, 550, 650)),
    *(Line(f"y = {y}", (0, y), (768, y)) for y in (220, 280, 340)),
    Line("falling", (300, 150), (600, 450)),
    Line("rising", (350, 400), (700, 150)),
    Line("short", (500, 200), (520, 320)),
]
ZONES = [
    Zone("left", [(0, 180), (300, 180), (300, 400), (0, 400)]),
    Zone("middle", [(300, 180), (520, 180), (520, 400), (300, 400)]),
    Zone("right", [(520, 130), (768, 130), (768, 440), (520, 400)]),
    Zone("road", [(150, 230), (600, 200), (740, 330), (700, 420), (300, 320)]),
]


def count_tracks(tracks: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Return each line's crossings to the left and to the right, and each zone's seconds."""
    counter, totals, events = TrackCounter(SIZE, LINES, ZONES), Totals(LINES, ZONES), []
    for frame in range(int(tracks[:, 0].max()) + 1):
        rows, now = tracks[tracks[:, 0] == frame], FrameTime(frame, frame / FPS, (frame + 1) / FPS)
        events += counter.update(now, rows[:, 1].int().tolist(), rows[:, 2:].tolist())
    for event in [*events, *counter.finish()]:
        totals.add(event)
    crossings = [[sums["left"], sums["right"]] for sums in totals.lines.values()]
    return np.array(crossings), np.array([sums["seconds"] for sums in totals.zones.values()])


def count_plainly(tracks: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Return what `count_tracks` does, from every step over a line, and every frame inside a zone."""
    crossings, seconds = np.zeros((len(LINES), 2), int), np.zeros(len(ZONES))
    for number in tracks[:, 1].unique():
        rows = tracks[tracks[:, 1] == number]
        x1, _, x2, y = rows[rows[:, 0].argsort(), 2:].numpy().T
        feet = np.column_stack([(x1 + x2) / 2, y])
        steps = shapely.linestrings(np.stack([feet[:-1], feet[1:]], 1))
        for row, line in zip(crossings, LINES, strict=True):
            right = line.distance(*feet.T) > 0
            row += np.bincount(right[1:][np.diff(right) & shapely.intersects(line.geometry, steps)], minlength=2)
        seconds += [shapely.contains_xy(zone.geometry, feet).sum() / FPS for zone in ZONES]
    return crossings, seconds


def run(clip: Path, folder: Path, save: str) -> Path:
    """Return the clip's result folder, which is made unless it is there."""
    if not (folder / clip.stem).exists():
        with suppress(SystemExit):
            command(["run", str(clip), "-o", str(folder / clip.stem), "--save", save])
    return folder / clip.stem


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keep", type=Path, help="a folder in which results are kept, and used again")
    with tempfile.TemporaryDirectory() as scratch:
        folder = parser.parse_args().keep or Path(scratch)
        predicted = read_mot(run(SETS / "pedestrians/videos/campus.mp4", folder, "mot") / "mot.txt")
        with (run(SETS / "footage/bottles.mp4", folder, "activity") / "activity.csv").open() as file:
            spans = [f"{float(row['start']):.1f}-{float(row['end']):.1f}" for row in csv.DictReader(file)]
    truth = read_mot_truth(SETS / "pedestrians/tracks/campus.txt").objects
    pairs = {
        "ours, against the same on the truth": (count_tracks(predicted), count_tracks(truth)),
        "ours, against a plain count on the truth": (count_tracks(predicted), count_plainly(truth)),
        "a plain count, against the same on the truth": (count_plainly(predicted), count_plainly(truth)),
    }
    table = {
        name: {
            "crossings": crossings.sum(),
            "true": true_crossings.sum(),
            "error by line and side": abs(crossings - true_crossings).sum() / true_crossings.sum(),
            "error by zone": abs(seconds - true_seconds).sum() / true_seconds.sum(),
            "worst zone": abs(seconds / true_seconds - 1).max(),
        }
        for name, ((crossings, seconds), (true_crossings, true_seconds)) in pairs.items()
    }
    print_table("Count", table, list(next(iter(table.values()))))
    print(f"\nbottles.mp4 has seven actions, and {len(spans)} spans: {', '.join(spans)} s")


if __name__ == "__main__":
    main()
