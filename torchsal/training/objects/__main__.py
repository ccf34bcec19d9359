"""Fit the weights of `torchsal.objects`: python -m torchsal.training.objects DATA

The detector is first fitted on the clips that no fold holds. That fit goes on three times: with each of the two folds,
so that the other's clips can score it, and with both, for the weights that ship. Each gets its own association.
With `--start`, earlier weights take the place of the first fit, and no fold is left out.
Whatever is finished is kept in the work folder, so the same command goes on after an interruption.
"""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from ...objects.detections import DetectionDecoder
from ...objects.detector import Detector
from ...objects.weights import WEIGHTS_FILE, load_networks, save_networks
from ..arguments import fit_parser
from .association import fit_association
from .detected_clips import detect_clip
from .detector import fit_detector
from .examples import COMMON, FOLDS, make_examples
from .generator import UNKNOWN

BATCHES = 2300  # How many batches of clips are rendered. Each has about 60 frames.
FIRST_STEPS, FIRST_RATE = 16_000, 0.005  # The steps and the learning rate of the detector's fit on the common clips.
LATER_STEPS, LATER_RATE = 6_000, 0.004  # The steps and the learning rate of each of its later fits, with the folds.
ASSOCIATION_STEPS = 12_000  # The steps of the linker's fit in the last pass. The other fits take shares of that.


def main(arguments: list[str] | None = None) -> None:
    parser = fit_parser(__doc__, WEIGHTS_FILE)
    parser.add_argument("--work", type=Path, default=Path("out/objects"), help="for clips, checkpoints and the folds")
    variants = parser.add_mutually_exclusive_group()
    variants.add_argument("--start", type=Path, help="weights whose detector is fitted on, with all clips")
    variants.add_argument("--without-topology", action="store_true", help="fit only the folds, for an ablation")
    options = parser.parse_args(arguments)
    counts = BATCHES, FIRST_STEPS, LATER_STEPS, ASSOCIATION_STEPS
    count, first_steps, later_steps, steps = (max(round(options.effort * count), 1) for count in counts)
    earlier = load_networks(options.start, options.device)[0] if options.start else None
    examples = make_examples(options.data, count, options.device, options.work)

    def fit(start: Detector, folds: Sequence[str], name: str, path: Path) -> None:
        batches = [batch for batch in examples if batch.fold in (COMMON, *folds)]
        detector = fit_detector(start, batches, later_steps, LATER_RATE, options.work / f"detector-{name}.pt")
        # The association needs clips in which most frames are labelled.
        dense = [batch for batch in batches if (batch.owners != UNKNOWN).flatten(2).any(2).float().mean() > 0.5]
        decoder = DetectionDecoder(detector)
        clips = [detect_clip(decoder, batch, index) for batch in dense for index in range(len(batch.frames))]
        save_networks(detector, fit_association(clips, steps, not options.without_topology), path)

    if earlier is not None:
        fit(earlier, list(FOLDS), f"from-{hashlib.sha256(options.start.read_bytes()).hexdigest()[:8]}", options.output)
        return
    common = [batch for batch in examples if batch.fold == COMMON]
    pretrained = fit_detector(Detector(), common, first_steps, FIRST_RATE, options.work / "detector-common.pt")
    for fold in FOLDS:
        if not (path := options.work / f"objects-{fold}{'-without-topology' * options.without_topology}.pt").exists():
            fit(pretrained, [fold], fold, path)
    if not options.without_topology:
        fit(pretrained, list(FOLDS), "".join(FOLDS), options.output)


if __name__ == "__main__":
    main()
