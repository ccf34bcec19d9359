"""Spreading saliency between alike superpixels, within frames and along the flow."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.diffuse import Diffuse
from ..ops.distances import LinkDistances
from ..vision.batched import stretch
from ..vision.stage import Stage, weight
from .evidence import Evidence
from .scene import Scene


class Graph(NamedTuple):
    """`links`, `(T * N, K)` int32, and their `weights`."""

    links: Tensor
    weights: Tensor


class Diffusion(Stage):
    """Replace each superpixel's evidence with a weighted mean of the evidence that a random walk from it meets.

    Frames without evidence, as in a pause, are thereby filled from both sides.

    Args:
        space: the weight of a link within a frame, against 1 for average evidence.
        time: the weight of a link along the flow.
        colour: a link fades by `exp(-colour * difference)`.
        features: the same for the difference in features, counted from the usual one.
        gain: scales the result, whose peak is 1, so that the object's edge lies near one half.
        steps: the longest walk.
        momentum: from 1, for plain Jacobi steps, to below 2, which gets as far in about their square root.
    """

    def __init__(
        self,
        space: float = 20.0,
        time: float = 60.0,
        colour: float = 20.0,
        features: float = 0.0,
        gain: float = 1.5,
        steps: int = 40,
        momentum: float = 1.7,
    ) -> None:
        super().__init__()
        self.space, self.time, self.colour = weight(space), weight(time), weight(colour)
        self.features, self.gain, self.steps, self.momentum = features, gain, steps, momentum
        self.distances, self.diffuse = LinkDistances(), Diffuse()

    def graph(self, scene: Scene, features: Tensor) -> Graph:
        frames, regions = scene.areas.shape[0], scene.areas.shape[1]
        offsets = regions * torch.arange(frames, device=scene.areas.device)[:, None, None]
        links = torch.cat([scene.neighbours + offsets, scene.successors], 2).view(1, frames * regions, -1)
        strength = torch.cat([self.space.abs() * scene.contact, self.time.abs() * scene.overlap], 2).flatten(0, 1)
        fading = -self.colour.abs() * self.distances(scene.colours.reshape(1, frames * regions, -1), links)
        if self.features > 0:
            unlike = self.distances(features.reshape(1, frames * regions, -1), links)
            fading = fading - self.features * (unlike - unlike.mean())
        return Graph(links[0].int(), strength * fading[0].exp())

    def solve(self, evidence: Evidence, graph: Graph, steps: int) -> Tensor:
        """Diffuse the weighted evidence and its weight, and divide: so it need not converge to be right in scale."""
        given = evidence.weight.reshape(-1, 1)
        total = given + graph.weights.sum(1, keepdim=True) + 1e-6
        source = torch.cat([given * evidence.saliency.reshape(-1, 1), given], 1) / total
        schedule = F.pad(source.new_full([steps, 2], self.momentum), [0, 1], value=1 - self.momentum)
        reached = self.diffuse(source, graph.links, graph.weights / total, schedule)
        return (reached[:, 0] / (reached[:, 1].abs() + 1e-3)).clamp(0, 1).view(evidence.saliency.shape)

    def forward(self, evidence: Evidence, graph: Graph) -> Tensor:
        """Return `(T, N)` in [0, 1]; 0 where no evidence is in reach."""
        return (self.gain * stretch(self.solve(evidence, graph, self.steps), 0.3)).clamp(max=1)

    def settle(self, saliency: Tensor, graph: Graph) -> Tensor:
        """Smooth `(T, N)` lightly, which hides the seams between batches."""
        return self.solve(Evidence(saliency, torch.full_like(saliency, 5.0)), graph, self.steps // 2)


class NoDiffusion(Stage):
    """Stands in for `Diffusion` to leave every map as it is."""

    def graph(self, scene: Scene, features: Tensor) -> Graph:
        return Graph(scene.neighbours, scene.contact)

    def forward(self, evidence: Evidence, graph: Graph) -> Tensor:
        return evidence.saliency

    def settle(self, saliency: Tensor, graph: Graph) -> Tensor:
        return saliency
