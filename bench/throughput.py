"""Frames a second at 480p, beside the goals for an H100: python -m bench.throughput"""

import itertools
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from torchsal import KeyObjectTracker, LongTermSaliency
from torchsal.cli import main as command
from torchsal.cli.demo import encode_clip
from torchsal.synthetic import render_clip

from .clips import parser, print_table
from .kernels import milliseconds


def main() -> None:
    device, turns = torch.device(parser(__doc__).parse_args().device), itertools.count()
    short = render_clip(40, (480, 854), pause=(0, 0)).video
    video = torch.cat([short, short.flip(0)] * (1 if device.type == "cpu" else 6))
    model, tracker = LongTermSaliency().to(device), KeyObjectTracker(segment=False).to(device)
    there = video[:160].to(device)
    with TemporaryDirectory() as folder:
        encode_clip(video, Path(folder, "clip.mp4"))

        def run() -> None:
            try:
                command(["run", f"{folder}/clip.mp4", "-o", f"{folder}/{next(turns)}", "--device", str(device)])
            except SystemExit as stop:
                if stop.code:
                    raise

        jobs: dict[str, tuple[Callable[[], object], int, int]] = {
            "The default model": (lambda: model(there), len(there), 1000),
            "torchsal run, from file to files": (run, len(video), 500),
            "The tracker's boxes": (lambda: tracker(there), len(there), 500),
        }
        rows = {
            name: {"frames a second": 1000 * frames / milliseconds(work, device, 2), "goal on an H100": goal}
            for name, (work, frames, goal) in jobs.items()
        }
    print_table("Work", rows, ["frames a second", "goal on an H100"])


if __name__ == "__main__":
    main()
