"""What each part gives, on the clips that are held out of the fit: python -m bench.ablation DATA WEIGHTS

Each row starts from the same held-out weights, takes one part away, and is fitted again on the same clips.
"""

import argparse
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from torchsal import LongTermSaliency
from torchsal.longterm.patterns import Patterns, Targets
from torchsal.longterm.transfer import Votes
from torchsal.training.fusion import Sets, read_sets, refit, split
from torchsal.training.labelled import read_set
from torchsal.training.running import mean_scores, score_clip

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


def without_transfer(model: Any) -> None:
    model.learning.transfer, model.resemblance = NoTransfer(), None


def without_topology(model: Any) -> None:
    model.learning.transfer.topology = model.resemblance.transfer.topology = None


VARIANTS: dict[str, Callable[[Any], object]] = {
    "nothing": lambda model: None,
    "transfer": without_transfer,
    "topology": without_topology,
    "robust-pca": lambda model: silence(model.learning.coherency),
    "plate": lambda model: setattr(model, "background", None),
    "trajectories": lambda model: silence(model.trajectories),
    "drift": lambda model: silence(model.background.drift),
}


def refitted(variant: str, weights: Path, sets: Sets, batches: float, device: str) -> LongTermSaliency:
    model = LongTermSaliency()
    assert model.fusion is not None
    model.fusion.load_state_dict(torch.load(weights, weights_only=True))
    VARIANTS[variant](model)
    refit(model.to(device), split(sets, held_out=False), batches, 0.003, seed=7)
    return model


def scores(model: LongTermSaliency, tests: Sets) -> dict[str, float]:
    """Return J for DAVIS, and F for the other sets."""
    found = {name: mean_scores([score_clip(model, clip) for clip in clips]) for name, clips in tests.items()}
    return {name: one.jaccard if name == "davis-train" else one.f1 for name, one in found.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="as for make weights")
    parser.add_argument("weights", type=Path, help="the out/held-out/default.pt that it wrote")
    parser.add_argument("--without", nargs="+", choices=VARIANTS, default=list(VARIANTS))
    parser.add_argument("--also", nargs="*", default=[], help="more sets in the data folder to score on")
    parser.add_argument("--batches", type=float, default=18)
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()
    sets = read_sets(options.data)
    tests = split(sets, held_out=True) | {name: read_set(options.data / name, 720) for name in options.also}
    rows = {
        name: scores(refitted(name, options.weights, sets, options.batches, options.device), tests)
        for name in options.without
    }
    print_table("Without", rows, list(tests))


if __name__ == "__main__":
    main()
