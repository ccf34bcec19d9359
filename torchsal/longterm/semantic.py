"""Low-level saliency from learned features: motion says which object, and the features say where it is."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.distances import Distances
from ..vision.batched import above_median, saturate
from ..vision.stage import Stage, weight
from .diffusion import Diffusion
from .evidence import Evidence, MotionSaliency
from .scene import Scene


def classify(features: Tensor, labels: Tensor, weights: Tensor, ridge: float = 0.003) -> Tensor:
    """Fit `(T, N)` labels by weighted ridge regression on `(T, N, F)` features, and return the fit."""
    share = ((weights * labels).sum() / (weights.sum() + 1e-9)).clamp(1e-4, 0.9)
    weights = (weights * (labels / share**0.3 + (1 - labels) / (1 - share) ** 0.3)).flatten()
    terms = F.pad(features.flatten(0, 1), [0, 1], value=1.0)
    weighted = terms.T * (weights / (weights.sum() + 1e-9))
    normal = weighted @ terms + ridge * torch.eye(terms.shape[1], dtype=terms.dtype, device=terms.device)
    return (terms @ (torch.linalg.inv_ex(normal)[0] @ (weighted @ labels.flatten()))).view(labels.shape)


class SemanticSaliency(Stage):
    """Label what both moves and is unlike the clip's background, and fit a classifier of the features to that.

    Args:
        novelty: the exponent of the unlikeness to the background in the result.
        motion: the exponent of the first labelling in it.
    """

    def __init__(self, novelty: float = 0.7, motion: float = 0.3) -> None:
        super().__init__()
        self.novelty, self.motion = weight(novelty), weight(motion)
        self.moving, self.diffusion, self.distances = MotionSaliency(), Diffusion(), Distances()

    def unlikeness(self, features: Tensor, background: Tensor, chunk: int) -> Tensor:
        """Return `(T, N)`: the mean distance to the nearest 64 of 384 samples of the `(T, N)` bool `background`."""
        total = (background.flatten().double() + 1e-9).cumsum(0)
        marks = (torch.arange(384, device=total.device) + 0.5) * (total[-1] / 384)
        bank = features.flatten(0, 1)[torch.searchsorted(total, marks).clamp(max=total.shape[0] - 1)]
        parts = features.flatten(0, 1).split(chunk * features.shape[1])
        nearest = [self.distances(part[None], bank[None]).topk(64, 2, largest=False)[0].mean(2) for part in parts]
        return torch.cat(nearest, 1).view(background.shape)

    def forward(self, scene: Scene, features: Tensor, chunk: int = 4) -> Evidence:
        moving, graph = self.moving(scene, features, chunk), self.diffusion.graph(scene, features)
        moved = self.diffusion(moving, graph)
        rim = scene.border & (moved < 0.4)
        novel = saturate(above_median(self.unlikeness(features, rim, chunk)))
        both = self.diffusion(Evidence(saturate((moving.saliency + 1e-4).sqrt() * novel), moving.weight), graph)
        fit = classify(features, torch.sigmoid((both - 0.45) / 0.07), scene.areas)
        score = (fit.clamp(0.2, 1) - 0.2) * (both + 1e-4) ** self.motion * (novel + 1e-4) ** self.novelty
        score = score * moved / (moved + 0.02)  # No motion at all reaches a look-alike that stands apart.
        top = score.amax(1, keepdim=True)
        return Evidence(saturate(score) * (top / 0.3).clamp(max=1), torch.full_like(score, 4.0))
