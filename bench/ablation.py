"""What each part gives, on the clips that are held out of the fit: python -m bench.ablation DATA

Each row starts from the shipped weights, takes one part away, and is fitted again on the same clips.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from torchsal import LongTermSaliency
from torchsal.fusion.planes import PlaneEncoder
from torchsal.longterm.patterns import Patterns, Targets
from torchsal.longterm.transfer import Votes
from torchsal.training.datasets import ClipSets, read_sets
from torchsal.training.fusion import RATE, fit_on_sets
from torchsal.training.labelled import read_set
from torchsal.training.scoring import mean_scores, score_clip

from .clips import print_table


class NoTransfer(nn.Module):
    def forward(self, targets: Targets, patterns: Patterns) -> Votes:
        shares = targets.features.new_zeros(*targets.features.shape[:2], patterns.weight.shape[1])
        return Votes(shares[..., 0], shares)


def silence(stage: nn.Module) -> None:
    """Let a stage return zeros."""

    def zeros(_stage: nn.Module, _arguments: Any, output: Tensor | dict[str, Tensor]) -> Any:
        return torch.zeros_like(output) if isinstance(output, Tensor) else {}

    stage.register_forward_hook(zeros)


def remove_transfer(model: Any) -> None:
    model.learning.transfer, model.resemblance = NoTransfer(), None


def remove_topology(model: Any) -> None:
    model.learning.transfer.topology = model.resemblance.transfer.topology = None


def remove_plate(model: Any) -> None:
    """Hide from the fusion every plane that comes from the background."""
    hidden = ("distance", "ratio", "contrast", "noise", "trust", "drift", "peak")

    def hide(_encoding: nn.Module, arguments: Any) -> Any:
        planes, *rest = arguments
        return {name: plane for name, plane in planes.items() if name.removeprefix("first_") not in hidden}, *rest

    for module in model.fusion.modules():
        if isinstance(module, PlaneEncoder):
            module.register_forward_pre_hook(hide)


VARIANTS: dict[str, Callable[[Any], object]] = {
    "nothing": lambda model: None,
    "transfer": remove_transfer,
    "topology": remove_topology,
    "robust-pca": lambda model: silence(model.learning.coherency),
    "plate": remove_plate,
    "trajectories": lambda model: silence(model.trajectories),
    "drift": lambda model: silence(model.background.drift),
}


def fit_variant(variant: str, sets: ClipSets, stages: float, device: str) -> LongTermSaliency:
    model = LongTermSaliency()
    VARIANTS[variant](model)
    fit_on_sets(model.to(device), sets, stages, RATE, Path("out/ablation") / variant, seed=7)
    return model


def score_sets(model: LongTermSaliency, tests: ClipSets) -> dict[str, float]:
    """Return J for DAVIS, and F for the other sets."""
    means = {name: mean_scores([score_clip(model, clip) for clip in clips]) for name, clips in tests.items()}
    return {name: mean.jaccard if name == "davis-train" else mean.f1 for name, mean in means.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="as for make weights")
    parser.add_argument("--without", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--also", nargs="*", default=[], help="more sets in the data folder to score on")
    parser.add_argument("--stages", type=float, default=0.5)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()
    sets = read_sets(options.data)
    tests = read_sets(options.data, held_out=True) | {name: read_set(options.data / name, 720) for name in options.also}
    rows = {
        name: score_sets(fit_variant(name, sets, options.stages, options.device), tests) for name in options.without
    }
    print_table("Without", rows, list(tests))


if __name__ == "__main__":
    main()
