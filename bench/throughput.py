"""Speed at 480p, beside the goals for an H100: python -m bench.throughput

Each figure is the best of a few runs, after a first. On the CPU the clips are short, and it is only a rehearsal.
"""

import itertools
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import torch
from torch import Tensor

from torchsal import KeyObjectTracker, LongTermSaliency
from torchsal.cli import main as command
from torchsal.cli.demo import encode_clip
from torchsal.errors import UnavailableError
from torchsal.models import build_model, use_cuda_graphs
from torchsal.synthetic import render_clip

from .clips import parser
from .goals import Goal
from .kernels import ASSIGNMENTS, milliseconds, time_assignment

RATE = "frames a second"


def rate(work: Callable[[], object], frames: int, device: torch.device) -> float:
    """The second call captures a CUDA graph, so a GPU gets two more."""
    return 1000 * frames / milliseconds(work, device, 1 if device.type == "cpu" else 3)


def model_goals(video: Tensor) -> Iterator[Goal]:
    device = video.device

    def on(work: Callable[[Tensor], object], frames: int) -> float:
        return rate(partial(work, video[:frames]), len(video[:frames]), device)

    model = use_cuda_graphs(LongTermSaliency()).to(device)
    yield Goal("The model, 16 frames", RATE, on(model, 16), 700)
    yield Goal("The model, 80 frames", RATE, on(model, 80), 1600)
    yield Goal("The GPU's own work, as a graph of 160 frames", "ms a frame", 1000 / on(model, 160), 0.3, at_most=True)
    yield Goal("objects", RATE, on(model.objects, 160), 800)
    yield Goal("The tracker's boxes", RATE, on(use_cuda_graphs(KeyObjectTracker(segment=False)).to(device), 160), 600)
    yield Goal("The tracker with masks", RATE, on(use_cuda_graphs(KeyObjectTracker()).to(device), 160), 200)
    try:
        refined = build_model(features="dinov2", refine="sam2").to(device)
    except UnavailableError as error:
        yield Goal("DINOv2 and SAM 2", RATE, str(error), 120)
    else:
        yield Goal("DINOv2 and SAM 2", RATE, on(refined, 80), 120)


def command_goals(video: Tensor, device: torch.device) -> Iterator[Goal]:
    turns = itertools.count()
    with TemporaryDirectory() as folder:
        encode_clip(video, Path(folder, "clip.mp4"))

        def run(*options: str) -> None:
            try:
                command(["run", f"{folder}/clip.mp4", "-o", f"{folder}/{next(turns)}", f"--device={device}", *options])
            except SystemExit as stop:
                if stop.code:
                    raise

        yield Goal("torchsal run, default outputs", RATE, rate(run, len(video), device), 500)
        tables = partial(run, "--save=boxes,tracks,events")
        yield Goal("torchsal run, tables only", RATE, rate(tables, len(video), device), 800)


def assignment_goals(device: torch.device) -> Iterator[Goal]:
    for shape in ASSIGNMENTS:
        times, work = time_assignment(torch.rand(shape, device=device)), "assign, {} of {} x {}".format(*shape)
        peer = times.get("torch-linear-assignment ms")
        speed = "torch-linear-assignment is not installed" if peer is None else peer / times["ms"]
        yield Goal(work, "times torch-linear-assignment's speed", speed, 2)
        yield Goal(work, "times scipy's speed", times["scipy ms"] / times["ms"], 1)


def main() -> None:
    device = torch.device(parser(__doc__).parse_args().device)
    short = render_clip(4 if device.type == "cpu" else 40, (480, 854), pause=(0, 0)).video
    video = torch.cat([short, short.flip(0)] * (1 if device.type == "cpu" else 12))
    print("\n| Work | Unit | Measured | Goal on an H100 | Verdict |\n|---|---|---|---|---|")
    for goals in (model_goals(video[:160].to(device)), command_goals(video, device), assignment_goals(device)):
        for goal in goals:
            print(goal.row(), flush=True)


if __name__ == "__main__":
    main()
