"""The default low-level saliency: motion against the camera, tempered by colour and place."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops.distances import LinkDistances
from ..vision.adjacency import Links, geodesic
from ..vision.batched import above_median, quantile, saturate
from ..vision.camera import from_middle
from ..vision.stage import Stage, weight
from .scene import Scene


class Evidence(NamedTuple):
    """`saliency`, `(T, N)` in [0, 1], and the `(T, N)` `weight` that it deserves: about 1, or 0 for no opinion."""

    saliency: Tensor
    weight: Tensor


class MotionSaliency(Stage):
    """Score what moves against the camera, is cut off from the frame's edge by colour, and lies near the middle.

    The last three arguments are the exponents of the factors that temper the motion.
    """

    def __init__(self, share: float = 0.4, enclosure: float = 0.4, centrality: float = 0.7) -> None:
        super().__init__()
        self.share, self.enclosure, self.centrality = weight(share), weight(enclosure), weight(centrality)
        self.distances = LinkDistances()

    def enclosed(self, scene: Scene) -> Tensor:
        """Return how much colour changes on the easiest path to the frame's edge."""
        links = Links(scene.neighbours, scene.contact)
        change = self.distances(scene.colours, links.others)
        usual = (change * scene.contact).sum([1, 2], keepdim=True) / (scene.contact.sum([1, 2], keepdim=True) + 1e-6)
        return saturate(geodesic(scene.border, links, (change - 0.3 * usual).clamp(min=0), 12))

    def forward(self, scene: Scene, features: Tensor, chunk: int = 4) -> Evidence:
        places = from_middle(scene.centres, scene.labels.shape[1], scene.labels.shape[2])
        factors = self.share * torch.log(0.1 + scene.share) + self.enclosure * torch.log(0.2 + self.enclosed(scene))
        score = scene.residual * torch.exp(factors - self.centrality * places.square().sum(2))
        saliency = saturate(above_median(score))

        # Flow spills from an object onto flat ground. Motion that explains nothing there is no evidence either way.
        spilled = saturate(scene.residual) * (1 - (scene.gain / (quantile(scene.gain, 0.95) + 1e-6)).clamp(max=1))
        contrast = quantile(scene.residual, 0.98) / (quantile(scene.residual, 0.5) + 0.02) * scene.clarity[:, None]
        usual = (contrast.sum() + 1e-6) / (scene.clarity.sum() + 1e-6)
        return Evidence(saliency, (1 - 0.9 * spilled) * contrast / usual)
