"""Labelled clips on disk, and tables of scores."""

import argparse
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch
from PIL import Image
from rich.console import Console
from rich.progress import track
from torch import Tensor

import torchsal

ROOT = Path(__file__).parents[1]
# The labelled sets. docs/accuracy.md gives their layout.
SETS = Path(os.environ.get("TORCHSAL_DATA", ROOT / "data"))
DATA = SETS / "davis-train"


class Labelled(NamedTuple):
    name: str
    video: Tensor
    truth: Tensor


def read_clip(data: Path, name: str) -> Labelled:
    """Read `data/videos/NAME.mp4` and the masks in `data/masks/NAME/`."""
    masks = [np.asarray(Image.open(path).convert("L")) > 127 for path in sorted((data / "masks" / name).glob("*.png"))]
    return Labelled(name, torchsal.read_video(data / "videos" / f"{name}.mp4"), torch.from_numpy(np.stack(masks)))


def labelled(name: str, every: int) -> Iterator[tuple[str, Tensor, list[int], Tensor]]:
    """Yield a set's clips: each one's name, its video, the numbers of its labelled frames, and their ids."""
    for video in sorted((SETS / name / "videos").glob("*.mp4"))[::every]:
        paths = sorted((SETS / name / "masks" / video.stem).glob("*.png"))
        masks = [Image.open(path) for path in paths]
        ids = np.stack(
            [np.asarray(mask) if mask.mode == "P" else np.asarray(mask.convert("L")) > 127 for mask in masks]
        )
        yield (
            video.stem,
            torchsal.read_video(video),
            [int(path.stem) for path in paths],
            torch.from_numpy(ids.astype(np.uint8)),
        )


def parser(description: str | None) -> argparse.ArgumentParser:
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--data", type=Path, default=DATA, help="holds videos/NAME.mp4 and masks/NAME/*.png")
    options.add_argument("--clips", nargs="*", help="only these clips")
    options.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    return options


def clips(options: argparse.Namespace) -> Iterator[Labelled]:
    names = options.clips or sorted(path.stem for path in (options.data / "videos").glob("*.mp4"))
    if not names:
        raise SystemExit(f"no clips in {options.data / 'videos'}; pass --data")
    for name in track(names, "clips", console=Console(stderr=True), transient=True):
        _, video, truth = read_clip(options.data, name)
        yield Labelled(name, video.to(options.device), truth.to(options.device))


def print_table(title: str, rows: dict[str, dict[str, float]], columns: list[str]) -> None:
    """Print a Markdown table, with a blank where a row lacks a column."""
    print(f"\n| {title} | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
    for name, row in rows.items():
        cells = [format(row[c], ".3f" if abs(row[c]) < 10 else ".0f") if c in row else "" for c in columns]
        print(f"| {name} | {' | '.join(cells)} |")


def print_means(scores: Iterable[tuple[str, float]]) -> None:
    """Print the mean and the least of the values that come under each name."""
    rows = defaultdict(list)
    for name, value in scores:
        rows[name].append(value)
    table = {name: {"mean": fmean(values), "least": min(values)} for name, values in rows.items()}
    print_table("Score", table, ["mean", "least"])
