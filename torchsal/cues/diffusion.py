"""Spreading saliency between similar superpixels, within frames and along the flow."""

import torch
from torch import Tensor

from ..ops import link_distances
from ..runtime.stage import Stage, weight
from ..vision.scene import Scene
from ..vision.tensors import min_max_scale
from .evidence import Evidence
from .walks import Graph, random_walk


class Diffusion(Stage):
    """Replace each superpixel's evidence with a weighted mean of the evidence that a random walk from it meets.

    Frames without evidence, as in a pause, are thereby filled from both sides.

    Args:
        space: the weight of a link within a frame, against about 1 for a superpixel's evidence.
        time: the weight of a link along the flow, on the same scale as within a frame.
        colour: a link's weight is multiplied by `exp(-colour * distance)`, for the distance between its ends' colours.
        features: `weaken` multiplies it by `exp(-features * distance)`, for their features' distance less the mean.
        gain: a factor on the min-max scaled result, which puts the object's edge near 0.5.
        steps: the number of iterations.
        momentum: from 1, for plain Jacobi iterations, to below 2, which spreads faster.
    """

    MIN_RANGE = 0.3  # Each frame is min-max scaled, but less if its range of saliency is under this.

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

    def graph(self, scene: Scene) -> Graph:
        """Link the superpixels that touch or that the flow connects, more strongly the closer their colours are."""
        _, count, regions = scene.regions.areas.shape
        starts = torch.arange(0, count * regions, regions, device=scene.labels.device)[:, None, None]
        links = torch.cat([scene.neighbours.indices + starts, scene.flow_neighbours.indices], 3).flatten(1, 2)
        strength = [self.space.abs() * scene.neighbours.strength, self.time.abs() * scene.flow_neighbours.strength]
        affinity = torch.exp(-self.colour.abs() * link_distances(scene.regions.colours.flatten(1, 2), links))
        return Graph(links, torch.cat(strength, 3).flatten(1, 2) * affinity, self.steps, self.momentum)

    def weaken(self, graph: Graph, features: Tensor) -> Graph:
        """Return the graph with weaker links between superpixels whose `(B, T, N, F)` features differ."""
        if self.features <= 0:
            return graph
        distances = link_distances(features.flatten(1, 2), graph.links)
        affinity = torch.exp(-self.features * (distances - distances.mean([1, 2], keepdim=True)))
        return Graph(graph.links, graph.weights * affinity, graph.steps, graph.momentum)

    def forward(self, evidence: Evidence, graph: Graph) -> Tensor:
        """Return `(B, T, N)` saliency in [0, 1]. It is 0 where no evidence is in reach."""
        return (self.gain * min_max_scale(random_walk(evidence, graph), self.MIN_RANGE)).clamp(max=1)
