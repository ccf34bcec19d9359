"""Score ids on the labelled sets: python -m bench.objects"""

import argparse
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from torchsal import read_video, stream
from torchsal.metrics import id_pairs, identity_scores, track_scores
from torchsal.models import build_model
from torchsal.vision.frames import SmallCopies

from .clips import SETS, labelled, print_means

SCALE = 0.75
NAMES = ["composed", "conditions", "pedestrians"]


def pedestrians() -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the clip and its true rows of frame, id and box: as they are, mirrored, reversed and rescaled."""
    video = read_video(SETS / "pedestrians/videos/campus.mp4")
    truth = torch.from_numpy(np.loadtxt(SETS / "pedestrians/tracks/campus.txt", delimiter=",")[:, :6])
    frame, number, left, top, width, height = truth.unbind(1)
    frame, right, bottom, (count, _, rows, columns) = frame - 1, left + width, top + height, video.shape
    yield video, torch.stack([frame, number, left, top, right, bottom], 1)
    yield video.flip(3), torch.stack([frame, number, columns - right, top, columns - left, bottom], 1)
    yield video.flip(0), torch.stack([count - 1 - frame, number, left, top, right, bottom], 1)
    smaller = SmallCopies()(video, round(SCALE * rows), round(SCALE * columns))
    yield smaller, torch.stack([frame, number, *(SCALE * edge for edge in (left, top, right, bottom))], 1)


def scores(model: nn.Module, sets: list[str], every: int, lag: int | None) -> Iterator[tuple[str, float]]:
    for name in {"composed", "conditions"} & set(sets):
        for _, video, _, truth in labelled(name, every):
            ids = torch.stack([result.ids.cpu() for result in stream(model, video, objects=True, lag=lag)])
            yield f"{name}: has the true number of ids", float(ids.max() == truth.max())
            found = identity_scores(id_pairs(ids, truth)) if truth.any() else {}
            yield from ((f"{name}: {key}", float(value)) for key, value in found.items())
    for video, truth in pedestrians() if "pedestrians" in sets else ():
        rows = []
        for frame, result in enumerate(stream(model, video, objects=True, lag=lag)):
            ids = result.seen.ids[:, None]
            rows.append(torch.cat([torch.full_like(ids, frame), ids, result.seen.boxes], 1).cpu())
        tracked = track_scores(torch.cat(rows), truth)
        yield from ((f"pedestrians: {key}", float(tracked[key])) for key in ("HOTA", "IDF1"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sets", nargs="+", choices=NAMES, default=NAMES)
    parser.add_argument("--method", default="longterm")
    parser.add_argument("--lag", type=int, help="in frames")
    parser.add_argument("--features", default="color")
    parser.add_argument("--refine")
    parser.add_argument("--every", type=int, default=1, help="take one clip in this many")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()
    model = build_model(options.method, options.features, options.refine).to(options.device)
    print_means(scores(model, options.sets, options.every, options.lag))


if __name__ == "__main__":
    main()
