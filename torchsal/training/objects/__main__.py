"""Fit the weights of `torchsal.objects`: python -m torchsal.training.objects DATA

The detector is first fitted on the clips that no fold holds. That fit goes on three times: with each of the two folds,
so that the other's clips can score it, and with both, for the weights that ship. Each gets its own association.
With `--start`, earlier weights take the place of the first fit, and no fold is left out.
Whatever is finished is kept in the work folder, so the same command goes on after an interruption.
"""

import argparse
import hashlib
from collections.abc import Sequence
from pathlib import Path

import torch

from ...fusion.fitting import FitSchedule
from ...objects.detections import DetectionDecoder
from ...objects.detector import Detector
from ...objects.identities import Association
from ...objects.weights import FILE, load_networks, save_networks
from .association import fit_association
from .detector import fit_detector
from .examples import COMMON, FOLDS, Examples, make_examples
from .filming import UNKNOWN
from .teaching import detected

BATCHES = 2300  # Of clips, with about 60 frames in each.
FIRST_STEPS, FIRST_RATE = 16_000, 0.005  # Of the detector, on the common clips.
LATER_STEPS, LATER_RATE = 6_000, 0.004  # Of the detector, with the folds.
ASSOCIATION_STEPS = 12_000
FRAMES_A_STEP = {"cpu": 8, "cuda": 64}
STAGE = 500  # The steps between two checkpoints.


def fitted_detector(
    start: Detector, examples: Sequence[Examples], steps: int, rate: float, checkpoint: Path
) -> Detector:
    """Return a detector that is fitted on from `start`, or from the `checkpoint` of that fit."""
    device = examples[0].frames.device
    detector, stages = Detector().to(device), max(steps // STAGE, 1)
    done, state = torch.load(checkpoint, device, weights_only=True) if checkpoint.exists() else (0, start.state_dict())
    detector.load_state_dict(state)
    schedule = FitSchedule(stages, max(steps // stages, 1), FRAMES_A_STEP[device.type], 0, 0, rate)
    for stage, losses in enumerate(fit_detector(detector, examples, schedule, done), done + 1):
        torch.save((stage, detector.state_dict()), checkpoint.with_suffix(".partial"))
        checkpoint.with_suffix(".partial").replace(checkpoint)
        boxes, quality, embeddings = losses.tolist()
        report = f"boxes {boxes:.3f}, quality {quality:.3f}, embeddings {embeddings:.3f}"
        print(f"{checkpoint.stem}, {stage} of {stages}: {report}", flush=True)
    return detector


def fitted_association(
    detector: Detector, examples: Sequence[Examples], steps: int, with_topology: bool
) -> Association:
    detecting, identities = DetectionDecoder(detector), Association()
    dense = [batch for batch in examples if (batch.owners != UNKNOWN).flatten(2).any(2).float().mean() > 0.5]
    clips = [detected(detecting, batch, clip) for batch in dense for clip in range(len(batch.frames))]
    for losses in fit_association(identities, clips, steps, with_topology):
        print("association: links {:.3f}, parts {:.3f}, shares {:.3f}".format(*losses), flush=True)
    return identities


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="holds the labelled sets; see docs/training.md")
    parser.add_argument("--output", type=Path, default=FILE, help="the file to write")
    parser.add_argument("--work", type=Path, default=Path("out/objects"), help="for clips, checkpoints and the folds")
    parser.add_argument("--effort", type=float, default=1.0, help="scales the numbers of clips and of steps")
    variants = parser.add_mutually_exclusive_group()
    variants.add_argument("--start", type=Path, help="weights whose detector is fitted on, with all clips")
    variants.add_argument("--without-topology", action="store_true", help="fit only the folds, for an ablation")
    parser.add_argument("--device", type=torch.device, default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args(arguments)
    counts = BATCHES, FIRST_STEPS, LATER_STEPS, ASSOCIATION_STEPS
    batches, first_steps, later_steps, steps = (max(round(options.effort * count), 1) for count in counts)
    earlier = load_networks(options.start, options.device)[0] if options.start else None
    examples = make_examples(options.data, batches, options.device, options.work)

    def fit(start: Detector, folds: Sequence[str], name: str, path: Path) -> None:
        own = [batch for batch in examples if batch.fold in (COMMON, *folds)]
        detector = fitted_detector(start, own, later_steps, LATER_RATE, options.work / f"detector-{name}.pt")
        save_networks(detector, fitted_association(detector, own, steps, not options.without_topology), path)

    if earlier is not None:
        fit(earlier, list(FOLDS), f"from-{hashlib.sha256(options.start.read_bytes()).hexdigest()[:8]}", options.output)
        return
    shared = [batch for batch in examples if batch.fold == COMMON]
    common = fitted_detector(Detector(), shared, first_steps, FIRST_RATE, options.work / "detector-common.pt")
    for fold in FOLDS:
        if not (path := options.work / f"objects-{fold}{'-without-topology' * options.without_topology}.pt").exists():
            fit(common, [fold], fold, path)
    if not options.without_topology:
        fit(common, list(FOLDS), "".join(FOLDS), options.output)


if __name__ == "__main__":
    main()
