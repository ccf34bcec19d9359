"""Score the default on the four labelled sets, and each part against a simple stand-in: python -m bench.ablation"""

import argparse
from collections import defaultdict
from collections.abc import Callable
from statistics import fmean
from typing import Any

import torch
from scipy.stats import spearmanr
from torch import Tensor, nn

from torchsal import LongTermSaliency
from torchsal.cues.background import Background
from torchsal.cues.decomposition import Decomposition
from torchsal.longterm.learning import SelfLearning
from torchsal.longterm.patterns import Patterns, Targets
from torchsal.longterm.transfer import Transfer, Votes
from torchsal.metrics import jaccard
from torchsal.models import build_model
from torchsal.ops import distances
from torchsal.vision.scene import FrontEnd, Scene

from .clips import labelled, print_table

NAMES = ["fixed-camera", "restless-ground", "composed", "davis-train"]
VOID = 255


class SharedFrontEnd(FrontEnd):
    """Measures a clip once for all the variants that differ only in later stages."""

    scene: Scene | None = None

    def forward(self, *arguments: Any) -> Scene:
        self.scene = self.scene or super().forward(*arguments)
        return self.scene


class NoVerdict(nn.Module):
    def forward(self, samples: Tensor, plate: Tensor, squares: Tensor, *_: Tensor) -> Tensor:
        return torch.zeros_like(squares)


class WeightedMedian(Decomposition):
    """Each colour's median over the aligned samples, weighted by the masks, once."""

    def __init__(self) -> None:
        super().__init__()
        self.ghosts = NoVerdict()

    def picture(self, samples: Tensor, weights: Tensor) -> Tensor:
        ordered, order = samples.movedim(1, -1).contiguous().sort(-1)
        below = weights.expand_as(samples).movedim(1, -1).gather(-1, order).cumsum(-1)
        return ordered.gather(-1, (below < below[..., -1:] / 2).sum(-1, keepdim=True))[..., 0]


class NearestColour(nn.Module):
    """Each superpixel takes the vote of the pattern that is nearest in colour."""

    def forward(self, targets: Targets, patterns: Patterns) -> Votes:
        apart = distances(targets.features, patterns.features[:, :, 0]) + (patterns.weight[:, None] == 0)
        shares = torch.zeros_like(apart).scatter(2, apart.argmin(2, keepdim=True), 1.0)
        return Votes((shares @ patterns.saliency[..., None])[..., 0], shares)


def variants(front_end: FrontEnd) -> dict[str, Callable[[], nn.Module]]:
    def default(**stages: Any) -> LongTermSaliency:
        return LongTermSaliency(front_end=front_end, **stages)

    def without_low_rank() -> LongTermSaliency:
        background = Background(decomposition=WeightedMedian())
        background.parallax = None
        return default(background=background)

    def without_background() -> LongTermSaliency:
        model = default()
        model.background = None
        return model

    return {
        "default": default,
        "weighted median, no trajectories": without_low_rank,
        "nearest colour": lambda: default(learning=SelfLearning(transfer=NearestColour())),
        "no topology": lambda: default(learning=SelfLearning(transfer=Transfer(topology=None))),
        "no background": without_background,
        "dinov2": lambda: build_model(features="dinov2"),
    }


def score(name: str, masks: Tensor, ids: Tensor) -> float | None:
    """Return J for DAVIS, and otherwise the F1 over all of a clip's pixels, if it has an object."""
    masks, truth = masks & (ids != VOID), (ids > 0) & (ids != VOID)
    if name == "davis-train":
        return float(jaccard(masks, truth)[1:-1].mean())
    return float(2 * (masks & truth).sum() / (masks.sum() + truth.sum())) if truth.any() else None


@torch.inference_mode()
def main() -> None:
    front_end = SharedFrontEnd()
    builders = variants(front_end)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", nargs="*", choices=list(builders), default=list(builders)[:-1])
    parser.add_argument("--sets", nargs="*", choices=NAMES, default=NAMES)
    parser.add_argument("--every", type=int, default=1, help="take one clip in this many")
    parser.add_argument("--device", default="cuda" if torch.cuda.is_available() else "cpu")
    options = parser.parse_args()
    models = {row: builders[row]().to(options.device) for row in options.rows}
    table: dict[str, dict[str, float]] = defaultdict(dict)
    for name in options.sets:
        scores, marked = defaultdict(list), []
        for _, video, numbers, ids in labelled(name, options.every):
            front_end.scene = None
            for row, model in models.items():
                out = model(video.to(options.device))
                masks = out.mask[numbers].cpu()
                scores[row].append(score(name, masks, ids))
                if row == options.rows[0]:
                    pairs = torch.stack([out.confidence[numbers].cpu(), jaccard(masks, (ids > 0) & (ids != VOID))], 1)
                    marked.append(pairs[masks.flatten(1).any(1)])
        for row in models:
            table[row][name] = fmean(value for value in scores[row] if value is not None)
        table["rank correlation of confidence and J"][name] = spearmanr(*torch.cat(marked).T).statistic
    print_table("Model", table, options.sets)


if __name__ == "__main__":
    main()
