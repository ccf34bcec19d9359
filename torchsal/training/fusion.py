"""Fit the weights that ship in the package: make weights

Each fusion is first fitted without a third of the clips, on which it is then scored, and goes on with all of them.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch.utils.data import Dataset

from ..fusion.rounds import Fusion
from ..fusion.weights import DINOV2_FEATURES, FILES, FOLDER, save_fusion
from ..longterm.model import LongTermSaliency
from ..vision.dinov2 import DEFAULT_MODEL, DINOv2
from .arguments import fit_parser
from .fusion_loop import FitSchedule, LabelledBatch, fit_fusion, stack_clips
from .labelled import LabelledClip, read_set
from .scenes.assets import AssetLibrary
from .scenes.generator import SceneGenerator, pick_source
from .scenes.rng import Rng
from .scoring import mean_scores, score_clip

ClipSets = dict[str, list[LabelledClip]]
"""The clips of each data set, by its name."""
SET_SHARES = {"davis-train": 0.27, "fixed-camera": 0.09, "restless-ground": 0.07}
"""The share of the generated clips that are augmented from each set. The rest are composed from all sets."""
HELD_OUT = {
    "davis-train": "bear boat bus dog-agility kite-walk lucia mallard-fly rhino scooter-gray swing",
    "fixed-camera": "caviar2 ibmtest2",
    "restless-ground": "birds hockey surf",
}
"""The clips that a first fit never sees, not even as a cutout or a background. They are about as hard as their sets."""
SIZE_ODDS = {(240, 428): 0.42, (240, 320): 0.14, (180, 320): 0.2, (144, 208): 0.1, (96, 160): 0.09, (48, 80): 0.05}
"""The odds of each height and width of a batch."""
LENGTH_ODDS = {3: 0.025, 6: 0.05, 12: 0.11, 20: 0.2, 32: 0.25, 48: 0.2, 80: 0.12, 120: 0.045}
"""The odds of each number of frames in a batch's window."""
LOOKAHEAD_SHARE = 0.15  # The share of batches that also have frames from beyond the window, as a stream's may.


class GeneratedBatches(Dataset[LabelledBatch]):
    """Augmented and composed clips of many sizes and lengths. A batch depends on `seed` and its number alone.

    A batch has about this many `frames`. `sets` and their `shares` are as `pick_source` takes them.
    """

    def __init__(self, sets: list[list[LabelledClip]], shares: list[float], frames: int, seed: int) -> None:
        self.sets, self.shares, self.frames, self.seed = sets, shares, frames, seed
        self.library = AssetLibrary(sets)

    def __getitem__(self, number: int) -> LabelledBatch:
        rng = Rng(self.seed, number)
        size, window = rng.pick_key(SIZE_ODDS), rng.pick_key(LENGTH_ODDS)
        times = np.arange(window, dtype=float)
        if window >= 12 and rng.chance(LOOKAHEAD_SHARE):
            times = np.append(times, window + np.array([20, 45, 70]))
        count = min(max(round(self.frames / window), 1), self.frames // 8)
        sources = [pick_source(rng, self.sets, self.shares) for _ in range(count)]
        clips = [SceneGenerator(rng, self.library, size, times, window).generate(source) for source in sources]
        return stack_clips(clips, window)


def read_sets(data: Path) -> ClipSets:
    """Read those of the three sets that `data` holds. They may have any clips."""
    sets = {name: read_set(data / name) for name in SET_SHARES if (data / name).is_dir()}
    if not sets:
        raise SystemExit(f"{data} holds none of the sets {', '.join(SET_SHARES)}: see docs/training.md")
    return sets


def select_clips(sets: ClipSets, held_out: bool) -> ClipSets:
    """Return the sets' clips that are `held_out`, or the others. A set with none is left out."""
    parts = {
        name: [clip for clip in clips if (clip.name in HELD_OUT[name].split()) == held_out]
        for name, clips in sets.items()
    }
    return {name: clips for name, clips in parts.items() if clips}


def fit_on_sets(model: LongTermSaliency, sets: ClipSets, batches: float, rate: float, seed: int) -> None:
    """Fit on a number of `batches` of the size that suits a GPU. A CPU takes each in smaller parts."""
    device = model.precision.device
    parts, memory = (1, torch.cuda.mem_get_info(device)[1] / 3) if device.type == "cuda" else (8, 8e9)
    schedule = FitSchedule(max(round(batches * parts), 1), 20, 192 // parts, 240 // parts, memory, rate)
    dataset = GeneratedBatches(list(sets.values()), [SET_SHARES[name] for name in sets], 600 // parts, seed)
    losses = []
    for number, loss in enumerate(fit_fusion(model, dataset, schedule, seed), 1):
        losses.append(loss.to(device))
        if number % max(schedule.batches // 10, 1) == 0:
            print(f"batch {number} of {schedule.batches}: loss {torch.stack(losses).mean():.3f}", flush=True)
            losses.clear()


def print_scores(title: str, model: LongTermSaliency, sets: ClipSets) -> None:
    for name, clips in sets.items():
        scores = [score_clip(model, clip) for clip in clips]
        details = ", ".join(f"{clip.name} {score.jaccard:.2f}" for clip, score in zip(clips, scores, strict=True))
        mean = mean_scores(scores)
        print(f"{title}, {name}: J {mean.jaccard:.3f}, F {mean.f1:.3f} ({details})", flush=True)


def fit_twice(
    model: LongTermSaliency, sets: ClipSets, batches: tuple[float, float], rate: float, options: argparse.Namespace
) -> None:
    """Fit without the held-out clips, and then with all, on this many `batches` each."""
    assert model.fusion is not None
    seed = model.fusion.features
    fit_on_sets(model, select_clips(sets, held_out=False), batches[0] * options.effort, rate, seed)
    save_fusion(model.fusion, options.held_out)
    print_scores("held out", model, select_clips(sets, held_out=True))
    fit_on_sets(model, sets, batches[1] * options.effort, rate / 2, seed + 1)
    save_fusion(model.fusion, options.output)


def main(arguments: list[str] | None = None) -> None:
    parser = fit_parser(__doc__, FOLDER)
    parser.add_argument("--held-out", type=Path, default=Path("out/held-out"), help="the folder for the first fits")
    parser.add_argument("--only", choices=["default", "dinov2"], help="dinov2 starts from the default's first fit")
    parser.add_argument("--features-from", default=DEFAULT_MODEL, help="a folder that holds DINOv2")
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
