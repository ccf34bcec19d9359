"""Score ids on the labelled sets, beside ByteTrack: python -m bench.objects --folds out/objects

With --folds, which `make weights` fills, each clip is scored by the fit that never saw it. Without, the shipped weights
are scored, and they have seen every real clip.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from unittest.mock import patch

import torch
from torch import Tensor, nn

from torchsal import iter_frames, stream
from torchsal.io import open_source
from torchsal.io.labels.masks import read_ids
from torchsal.metrics import id_pairs, identity_scores, track_scores
from torchsal.models import build_model
from torchsal.objects import weights
from torchsal.objects.detections import Detections, concat_detections
from torchsal.objects.finder import ObjectFinder
from torchsal.results.truth.track_files import read_mot_truth
from torchsal.training.objects.examples import find_fold

from .clips import SETS, print_table
from .trackers import blob_boxes, byte_track, detector_boxes

DEFAULT_SETS = ["streets", "pedestrians", "instances", "handheld", "composed", "conditions"]


def track(model: nn.Module, video: Path, lag: int | None, with_peers: bool) -> Iterator[tuple[str, Tensor, Tensor]]:
    """Yield each method's name, its `(T, H, W)` ids, and its rows of frame, id and box."""
    masks, maps, rows, detections, associate = [], [], [], [], ObjectFinder.associate

    def record(stage: ObjectFinder, state: object, part: Detections | None, settled: int, *others: object) -> object:
        detections.extend([] if part is None else [part.slice_frames(0, settled)])
        return associate(stage, state, part, settled, *others)

    with patch.object(ObjectFinder, "associate", record):
        for frame, result in enumerate(stream(model, iter_frames(video), objects=True, lag=lag)):
            ids = result.seen.ids[:, None]
            rows.append(torch.cat([torch.full_like(ids, frame), ids, result.seen.boxes], 1).cpu())
            masks.append(result.mask)
            maps.append(result.ids.cpu())
    yield "torchsal", torch.stack(maps), torch.cat(rows)
    if with_peers:
        fps, masks = float(open_source(video).rate), torch.stack(masks)
        yield "ByteTrack on blobs", *byte_track(blob_boxes(masks), fps)
        if sum(len(part.labels) for part in detections) == len(masks):  # The detector skips a window that is still.
            yield "ByteTrack on our boxes", *byte_track(detector_boxes(concat_detections(detections), masks), fps)


def score_tracks(video: Path, ids: Tensor, rows: Tensor) -> dict[str, float]:
    """Score `rows` against the clip's true boxes if it has those, and else `ids` against its true masks."""
    folder = video.parents[1]
    if (tracks := folder / "tracks" / f"{video.stem}.txt").exists():
        scores = track_scores(rows, read_mot_truth(tracks).objects)
        return {key: float(scores[key]) for key in ("HOTA", "MOTA", "IDF1")}
    paths = sorted((folder / "masks" / video.stem).glob("*.png"))
    truth = torch.stack([torch.from_numpy(read_ids(path)) for path in paths])
    scores = {"right number of ids": float(len(rows[:, 1].unique()) == truth.max())} if len(paths) == len(ids) else {}
    if truth.max() <= 0:
        return scores
    return scores | {"idJ": float(identity_scores(id_pairs(ids[[int(path.stem) for path in paths]], truth))["idJ"])}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", default=DEFAULT_SETS)
    parser.add_argument("--folds", type=Path, help="the folder that holds objects-a.pt and objects-b.pt")
    parser.add_argument("--method", default="longterm")
    parser.add_argument("--lag", type=int, help="in frames")
    parser.add_argument("--features", default="color")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()
    model = build_model(options.method, options.features).to(options.device)
    table = defaultdict(lambda: defaultdict(list))
    for name in options.sets:
        for video in sorted((SETS / name / "videos").glob("*.mp4")):
            if options.folds:  # The synthetic sets are made from clips of fold b.
                weights.WEIGHTS_FILE = options.folds / f"objects-{'b' if find_fold(video) == 'a' else 'a'}.pt"
            for method, ids, rows in track(model, video, options.lag, not options.no_peers):
                for key, value in score_tracks(video, ids, rows).items():
                    table[f"{name}: {key}"][method].append(value)
                    print(f"{name}/{video.stem}, {method}: {key} {value:.3f}", flush=True)
    means = {row: {method: fmean(values) for method, values in by_method.items()} for row, by_method in table.items()}
    print_table("Score", means, list(dict.fromkeys(method for by_method in means.values() for method in by_method)))


if __name__ == "__main__":
    main()
