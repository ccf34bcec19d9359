"""Low-level saliency from learned features: motion says which object, and the features say where it is."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.distances import Distances
from ..vision.batched import above_median, quantile, saturate
from ..vision.stage import Stage, weight
from .diffusion import Diffusion
from .evidence import Evidence, MotionSaliency
from .scene import Scene


def classify(features: Tensor, labels: Tensor, weights: Tensor, ridge: float = 0.001) -> Tensor:
    """Fit `(T, N)` labels by weighted ridge regression on `(T, N, F)` features, and return the fit."""
    # A passer-by that fills a few frames must not outweigh the object, which may itself be absent from most.
    mass = (weights * labels).sum(1) + 1e-4
    shown = (mass / (mass + 0.005)) ** 4
    usual = torch.maximum(quantile(mass, 0.5), 0.6 * torch.exp((shown * mass.log()).sum() / shown.sum()))
    weights = weights * (1 - labels + labels * (usual / mass).clamp(max=1)[:, None])
    share = ((weights * labels).sum() / (weights.sum() + 1e-9)).clamp(1e-4, 0.9)
    weights = (weights * (labels / share**0.3 + (1 - labels) / (1 - share) ** 0.3)).flatten()
    terms = F.pad(features.flatten(0, 1), [0, 1], value=1.0)
    weighted = terms.T * (weights / (weights.sum() + 1e-9))
    normal = weighted @ terms + ridge * torch.eye(terms.shape[1], dtype=terms.dtype, device=terms.device)
    return (terms @ (torch.linalg.inv_ex(normal)[0] @ (weighted @ labels.flatten()))).view(labels.shape)


class SemanticSaliency(Stage):
    """Label what both moves and is unlike the clip's background, and fit a classifier of the features to that.

    A second classifier learns from the first one's result, and so needs less of the two cues that tempered that.

    Args:
        novelty: the exponent of the unlikeness to the background in the first result.
        motion: the exponent of the first labelling in it.
        second: the share of both exponents that is left in the second result.
    """

    def __init__(self, novelty: float = 0.7, motion: float = 0.3, second: float = 0.4) -> None:
        super().__init__()
        self.novelty, self.motion, self.second = weight(novelty), weight(motion), weight(second)
        self.moving, self.diffusion, self.distances = MotionSaliency(), Diffusion(), Distances()

    def unlikeness(self, features: Tensor, background: Tensor, chunk: int) -> Tensor:
        """Return `(T, N)`: the mean distance to the nearest 64 of 384 samples of the `(T, N)` bool `background`."""
        total = (background | ~background.any()).flatten().cumsum(0)
        marks = (2 * torch.arange(384, device=total.device) + 1) * total[-1] // 768
        bank = features.flatten(0, 1).index_select(0, torch.searchsorted(total, marks, right=True))
        parts = features.flatten(0, 1).split(chunk * features.shape[1])
        nearest = [self.distances(part[None], bank[None]).topk(64, 2, largest=False)[0].mean(2) for part in parts]
        return torch.cat(nearest, 1).view(background.shape)

    def mark(self, scene: Scene, features: Tensor, saliency: Tensor, prior: Tensor) -> Tensor:
        """Learn from `(T, N)` saliency, and return the fit times `prior`. A frame that fits far worse goes dark."""
        fit = classify(features, torch.sigmoid((saliency - 0.45) / 0.07), scene.areas)
        score = (fit.clamp(0.2, 1) - 0.2) * prior
        top = score.amax(1)
        return saturate(score) * (top / (0.75 * quantile(top, 0.5)).clamp(min=0.3)).clamp(max=1)[:, None] ** 3

    def forward(self, scene: Scene, features: Tensor, chunk: int = 4) -> Evidence:
        moving, graph = self.moving(scene, features, chunk), self.diffusion.graph(scene, features)
        moved = self.diffusion(moving, graph)
        rim = scene.border & (moved < 0.4)
        novel = saturate(above_median(self.unlikeness(features, rim, chunk)))
        both = self.diffusion(Evidence(saturate((moving.saliency + 1e-4).sqrt() * novel), moving.weight), graph)
        cues = self.motion * torch.log(both + 1e-4) + self.novelty * torch.log(novel + 1e-4)
        reached = moved / (moved + 0.02)  # No motion at all reaches a look-alike that stands apart.
        first = self.mark(scene, features, both, cues.exp() * reached)
        labels = self.diffusion.settle(first, graph) + 0.05
        final = self.mark(scene, features, labels, (self.second * cues).exp() * reached)
        return Evidence(final, torch.full_like(final, 4.0))
