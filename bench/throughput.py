"""Speed at 480p, beside the goals for an H100: python -m bench.throughput [GROUP...]

Each figure is the best of a few runs, after a first. A measurement that fails leaves a row that says why, and the
others go on. On the CPU the clips are short, and it is only a rehearsal.
"""

import itertools
import sys
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import torch
from torch import Tensor, nn

from torchsal import KeyObjectTracker, LongTermSaliency, stream
from torchsal.cli import main as command
from torchsal.cli.demo import encode_clip
from torchsal.errors import UnavailableError
from torchsal.models import build_model, use_cuda_graphs
from torchsal.synthetic import render_clip

from .clips import parser
from .goals import TABLE_HEAD, Goal
from .kernels import ASSIGNMENTS, milliseconds, time_assignment

RATE = "frames a second"
PEER_ON_AN_H100 = (1.14, 1.55, 1.7, 9.0, 92.0)
"""The milliseconds of torch-linear-assignment 0.1.0 for each of `ASSIGNMENTS`, from an earlier run there."""


class Trial(NamedTuple):
    """The fields of a `Goal`, with a function in place of its figure."""

    work: str
    unit: str
    measure: Callable[[], float]
    goal: float
    at_most: bool = False


@cache
def footage(device: torch.device) -> Tensor:
    """Return a rendered clip on the host, played forwards and backwards."""
    short = render_clip(9 if device.type == "cpu" else 40, (480, 854), pause=(0, 0)).video
    return torch.cat([short, short.flip(0)] * (1 if device.type == "cpu" else 12))


def rate(work: Callable[[], object], frames: int, device: torch.device) -> float:
    """The second call captures a CUDA graph, so a GPU gets two more."""
    return 1000 * frames / milliseconds(work, device, 1 if device.type == "cpu" else 3)


def model_rate(build: Callable[[], nn.Module], frames: int, device: torch.device, method: str = "__call__") -> float:
    model, video = use_cuda_graphs(build()).to(device), footage(device)[:frames].to(device)
    return rate(partial(getattr(model, method), video), len(video), device)


def model_trials(device: torch.device) -> Iterator[Trial]:
    def on(build: Callable[[], nn.Module], frames: int, method: str = "__call__") -> Callable[[], float]:
        return partial(model_rate, build, frames, device, method)

    def streamed() -> float:
        model, video = use_cuda_graphs(LongTermSaliency()).to(device), footage(device)
        return rate(lambda: deque(stream(model, video), 0), len(video), device)

    yield Trial("The model, 16 frames", RATE, on(LongTermSaliency, 16), 700)
    yield Trial("The model, 80 frames", RATE, on(LongTermSaliency, 80), 1600)
    yield Trial("The same with a stride of 1", RATE, on(partial(LongTermSaliency, stride=1), 80), 1600)
    yield Trial("The model, 160 frames", "ms a frame", lambda: 1000 / on(LongTermSaliency, 160)(), 0.3, at_most=True)
    yield Trial("`stream`, from host memory", RATE, streamed, 1000)
    yield Trial("`objects`", RATE, on(LongTermSaliency, 160, "objects"), 800)
    yield Trial("The tracker's boxes", RATE, on(partial(KeyObjectTracker, segment=False), 160), 600)
    yield Trial("The tracker with masks", RATE, on(KeyObjectTracker, 160), 200)


def pretrained_trials(device: torch.device) -> Iterator[Trial]:
    semantic = partial(build_model, features="dinov2")
    yield Trial("With DINOv2", RATE, partial(model_rate, semantic, 80, device), 1000)
    yield Trial("With DINOv2 and SAM 2", RATE, partial(model_rate, partial(semantic, refine="sam2"), 80, device), 120)


def command_trials(device: torch.device) -> Iterator[Trial]:
    turns, video = itertools.count(), footage(device)
    with TemporaryDirectory() as folder:
        encode_clip(video, Path(folder, "clip.mp4"))

        def run(*options: str) -> None:
            try:
                command(["run", f"{folder}/clip.mp4", "-o", f"{folder}/{next(turns)}", f"--device={device}", *options])
            except SystemExit as stop:
                if stop.code:
                    raise RuntimeError(f"exit status {stop.code}") from stop

        yield Trial("`torchsal run`, default outputs", RATE, partial(rate, run, len(video), device), 500)
        tables = partial(run, "--save=boxes,tracks,events")
        yield Trial("`torchsal run`, tables only", RATE, partial(rate, tables, len(video), device), 800)


def assignment_trials(device: torch.device) -> Iterator[Trial]:
    @cache
    def times(shape: tuple[int, ...]) -> dict[str, float]:
        return time_assignment(torch.rand(shape, device=device))

    def speed_up(shape: tuple[int, ...], peer: str) -> float:
        if f"{peer} ms" not in times(shape):
            raise UnavailableError(f"{peer} is not installed")
        return times(shape)[f"{peer} ms"] / times(shape)["ms"]

    for shape, recorded in zip(ASSIGNMENTS, PEER_ON_AN_H100, strict=True):
        work = "`assign`, {} of {} x {}".format(*shape)
        yield Trial(work, "ms", lambda shape=shape: times(shape)["ms"], recorded / 2, at_most=True)
        for peer, goal in (("torch-linear-assignment", 2), ("scipy", 1)):
            yield Trial(work, f"times {peer}'s speed", partial(speed_up, shape, peer), goal)


GROUPS = {
    "models": model_trials,
    "command": command_trials,
    "assignment": assignment_trials,
    "pretrained": pretrained_trials,
}


def attempt(trial: Trial) -> tuple[Goal, bool]:
    """Return a trial's goal with its figure or the reason for none, and whether that is a failure."""
    figure: float | str
    try:
        figure, failed = trial.measure(), False
    except Exception as error:
        figure, failed = str(error).partition("\n")[0].replace("|", "/"), not isinstance(error, UnavailableError)
        if failed:
            traceback.print_exc()
    return Goal(trial.work, trial.unit, figure, trial.goal, trial.at_most), failed


def main() -> None:
    arguments = parser(__doc__)
    arguments.add_argument("groups", nargs="*", metavar="GROUP", help=f"any of {', '.join(GROUPS)}; by default all")
    arguments.add_argument("--table", type=Path, help="a file to which each row is added as it is measured")
    options, failures = arguments.parse_args(), 0
    print(f"\n{TABLE_HEAD}")
    for group in options.groups or GROUPS:
        for goal, failed in map(attempt, GROUPS[group](torch.device(options.device))):
            failures += failed
            print(goal.row(), flush=True)
            if options.table:
                with options.table.open("a") as table:
                    print(goal.row(), file=table)
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
