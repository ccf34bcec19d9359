"""Fit the weights that ship in the package: make weights

Each fusion is first fitted without a third of the clips, on which it is then scored, and goes on with all of them.
"""

import argparse
from pathlib import Path

import torch

from ..fusion.fitting import FitSchedule
from ..fusion.rounds import Fusion
from ..fusion.weights import DINOV2_FEATURES, FILES, FOLDER, save_fusion
from ..longterm.model import LongTermSaliency
from ..vision.dinov2 import DEFAULT, DINOv2
from .batches import VariedBatches
from .labelled import LabelledClip, read_set
from .running import fit_model, mean_scores, score_clip

Sets = dict[str, list[LabelledClip]]

SHARES = {"davis-train": 0.27, "fixed-camera": 0.09, "restless-ground": 0.07}
"""The share of all clips that are retakes of each set. The others are composed from all of them."""
HELD_OUT = {
    "davis-train": "bear boat bus dog-agility kite-walk lucia mallard-fly rhino scooter-gray swing",
    "fixed-camera": "caviar2 ibmtest2",
    "restless-ground": "birds hockey surf",
}
"""Clips that are about as hard as their sets. No retake, cutout or background of a first fit comes from them."""


def read_sets(data: Path) -> Sets:
    """Read those of the three sets that `data` holds. They may have any clips."""
    sets = {name: read_set(data / name) for name in SHARES if (data / name).is_dir()}
    if not sets:
        raise SystemExit(f"{data} holds none of the sets {', '.join(SHARES)}: see docs/training.md")
    return sets


def split(sets: Sets, held_out: bool) -> Sets:
    """Return the sets' clips that are `held_out`, or the others. A set with none is left out."""
    parts = {
        name: [clip for clip in clips if (clip.name in HELD_OUT[name].split()) == held_out]
        for name, clips in sets.items()
    }
    return {name: clips for name, clips in parts.items() if clips}


def refit(model: LongTermSaliency, sets: Sets, batches: float, rate: float, seed: int) -> None:
    """Fit on `batches` of the size that suits a GPU. A CPU takes them in smaller parts."""
    device = model.precision.device
    parts, memory = (1, torch.cuda.mem_get_info(device)[1] / 3) if device.type == "cuda" else (8, 8e9)
    schedule = FitSchedule(max(round(batches * parts), 1), 20, 192 // parts, 240 // parts, memory, rate)
    clips = VariedBatches(list(sets.values()), [SHARES[name] for name in sets], 600 // parts, seed)
    losses = []
    for number, loss in enumerate(fit_model(model, clips, schedule, seed), 1):
        losses.append(loss.to(device))
        if number % max(schedule.batches // 10, 1) == 0:
            print(f"batch {number} of {schedule.batches}: loss {torch.stack(losses).mean():.3f}", flush=True)
            losses.clear()


def report(title: str, model: LongTermSaliency, sets: Sets) -> None:
    for name, clips in sets.items():
        scores = [score_clip(model, clip) for clip in clips]
        each = ", ".join(f"{clip.name} {one.jaccard:.2f}" for clip, one in zip(clips, scores, strict=True))
        mean = mean_scores(scores)
        print(f"{title}, {name}: J {mean.jaccard:.3f}, F {mean.f1:.3f} ({each})", flush=True)


def fit_twice(
    model: LongTermSaliency, sets: Sets, batches: tuple[float, float], rate: float, options: argparse.Namespace
) -> None:
    """Fit without the held-out clips, and then with all, on this many `batches` each."""
    assert model.fusion is not None
    seed = model.fusion.features
    refit(model, split(sets, held_out=False), batches[0] * options.effort, rate, seed)
    save_fusion(model.fusion, options.held_out)
    report("held out", model, split(sets, held_out=True))
    refit(model, sets, batches[1] * options.effort, rate / 2, seed + 1)
    save_fusion(model.fusion, options.output)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"holds the sets {', '.join(SHARES)}")
    parser.add_argument("--output", type=Path, default=FOLDER, help="the folder to write to")
    parser.add_argument("--held-out", type=Path, default=Path("out/held-out"), help="the same for the first fits")
    parser.add_argument("--only", choices=["default", "dinov2"], help="dinov2 starts from the default's first fit")
    parser.add_argument("--effort", type=float, default=1.0, help="scales the number of batches")
    parser.add_argument("--features-from", default=DEFAULT, help="a folder that holds DINOv2")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args(arguments)
    sets = read_sets(options.data)
    for folder in (options.output, options.held_out):
        folder.mkdir(parents=True, exist_ok=True)
    if options.only != "dinov2":
        fit_twice(LongTermSaliency(fusion=Fusion()).to(options.device), sets, (770, 230), 0.008, options)
    if options.only != "default":
        model = LongTermSaliency.semantic(DINOv2(options.features_from))
        model.fusion = Fusion(DINOV2_FEATURES)
        model.fusion.load_state_dict(torch.load(options.held_out / FILES[0], weights_only=True), strict=False)
        fit_twice(model.to(options.device), sets, (100, 130), 0.005, options)


if __name__ == "__main__":
    main()
