"""Fit the two fusions that ship in the package: python -m torchsal.training.fusion DATA

Each goes on from a checkpoint, and is then scored on the clips that are held out. See docs/training.md.
"""

from pathlib import Path

import torch

from ..fusion.rounds import Fusion
from ..fusion.weights import DINOV2_FEATURES, FILES, FOLDER, save_fusion
from ..longterm.model import LongTermSaliency
from ..vision.dinov2 import DEFAULT_MODEL, DINOv2
from .arguments import fit_parser
from .datasets import ClipSets, read_sets
from .fusion_batches import GeneratedBatches
from .fusion_stages import FitPlan, fit_in_stages
from .scoring import mean_scores, score_clip

STAGES = {0: 7, DINOV2_FEATURES: 0.5}
"""The stages of each fusion's fit, by the width of the features that it reads."""
RATE = 0.001  # The highest learning rate of a fit that goes on from a checkpoint.
RATE_FROM_NOTHING = 0.008
GPU_SCALE = 16  # A GPU's batches and steps have this many times the frames of a CPU's.


def fit_on_sets(model: LongTermSaliency, sets: ClipSets, stages: float, rate: float, work: Path, seed: int = 0) -> None:
    """Fit the model's fusion on clips that are generated from the `sets`. Part of a stage is a shorter one."""
    scale, whole_stages = GPU_SCALE if model.precision.is_cuda else 1, max(round(stages), 1)
    batches, steps = (max(round(count * stages / whole_stages), 1) for count in (250, 1100))
    plan = FitPlan(whole_stages, batches, 10 * scale, steps, 12 * scale, rate, work)
    fit_in_stages(model, GeneratedBatches(sets, 28 * scale, seed), plan)


def print_scores(model: LongTermSaliency, sets: ClipSets) -> None:
    for name, clips in sets.items():
        scores = [score_clip(model, clip) for clip in clips]
        details = ", ".join(f"{clip.name} {score.jaccard:.2f}" for clip, score in zip(clips, scores, strict=True))
        mean = mean_scores(scores)
        print(f"held out, {name}: J {mean.jaccard:.3f}, F {mean.f1:.3f} ({details})", flush=True)


def main(arguments: list[str] | None = None) -> None:
    parser = fit_parser(__doc__, FOLDER)
    parser.add_argument("--only", choices=["default", "dinov2"])
    parser.add_argument("--start", type=Path, default=FOLDER, help="the folder of the weights to go on from")
    parser.add_argument("--from-nothing", action="store_true", help="start from random weights")
    parser.add_argument("--work", type=Path, default=Path("out/fusion"), help="the folder for each stage's files")
    parser.add_argument("--seed", type=int, default=0, help="give another to go on from this command's own weights")
    parser.add_argument("--features-from", default=DEFAULT_MODEL, help="a folder that holds DINOv2")
    options = parser.parse_args(arguments)
    sets = read_sets(options.data)
    options.output.mkdir(parents=True, exist_ok=True)
    for features, file in FILES.items():
        if options.only not in (None, name := Path(file).stem):
            continue
        model = LongTermSaliency.semantic(DINOv2(options.features_from)) if features else LongTermSaliency()
        model.fusion = Fusion(features)
        if not options.from_nothing:
            model.fusion.load_state_dict(torch.load(options.start / file, weights_only=True))
        rate = RATE_FROM_NOTHING if options.from_nothing else RATE
        work = options.work / f"{name}-{options.seed}"
        fit_on_sets(
            model.to(options.device), sets, STAGES[features] * options.effort, rate, work, options.seed + features
        )
        save_fusion(model.fusion, options.output)
        print_scores(model, read_sets(options.data, held_out=True))


if __name__ == "__main__":
    main()
