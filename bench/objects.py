"""Score ids on the labelled sets: python -m bench.objects"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from statistics import fmean

import torch

from torchsal import LongTermSaliency
from torchsal.metrics import id_pairs, identity_scores
from torchsal.models import build_model

from .clips import labelled, print_table


def scores(model: LongTermSaliency, every: int, device: str) -> Iterator[tuple[str, float]]:
    for _, video, _, truth in labelled("composed", every):
        if truth.any():
            pairs = id_pairs(model.objects(video.to(device)).ids.cpu(), truth)
            yield from ((key, float(value)) for key, value in identity_scores(pairs).items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--features", default="color")
    parser.add_argument("--refine")
    parser.add_argument("--every", type=int, default=1, help="take one clip in this many")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()
    model, rows = build_model(features=options.features, refine=options.refine).to(options.device), defaultdict(list)
    for name, value in scores(model, options.every, options.device):
        rows[name].append(value)
    table = {name: {"mean": fmean(values), "least": min(values)} for name, values in rows.items()}
    print_table("Score", table, ["mean", "least"])


if __name__ == "__main__":
    main()
