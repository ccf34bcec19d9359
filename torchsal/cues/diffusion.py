"""Spreading saliency between alike superpixels, within frames and along the flow."""

import torch
from torch import Tensor

from ..ops import link_distances
from ..runtime.stage import Stage, weight
from ..vision.batched import min_max_scale
from ..vision.scene import Scene
from .evidence import Evidence
from .walks import Graph, walk


class Diffusion(Stage):
    """Replace each superpixel's evidence with a weighted mean of the evidence that a random walk from it meets.

    Frames without evidence, as in a pause, are thereby filled from both sides.

    Args:
        space: the weight of a link within a frame, against 1 for average evidence.
        time: the weight of a link along the flow.
        colour: a link fades by `exp(-colour * difference)`.
        features: the same for the difference in features, counted from the usual one.
        gain: scales the result, whose peak is 1, so that the object's edge lies near one half.
        steps: see `Graph`.
        momentum: likewise.
    """

    WEAK = 0.3  # A frame whose peak is lower than this is raised less.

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
        """Link superpixels by contact and by flow, as far as their colours agree."""
        _, count, regions = scene.regions.areas.shape
        starts = torch.arange(0, count * regions, regions, device=scene.labels.device)[:, None, None]
        links = torch.cat([scene.neighbours.others + starts, scene.successors.others], 3).flatten(1, 2)
        strength = [self.space.abs() * scene.neighbours.strength, self.time.abs() * scene.successors.strength]
        fading = torch.exp(-self.colour.abs() * link_distances(scene.regions.colours.flatten(1, 2), links))
        return Graph(links, torch.cat(strength, 3).flatten(1, 2) * fading, self.steps, self.momentum)

    def weaken(self, graph: Graph, features: Tensor) -> Graph:
        """Weaken the links between unlike `(B, T, N, F)` features."""
        if self.features <= 0:
            return graph
        unlike = link_distances(features.flatten(1, 2), graph.links)
        fading = torch.exp(-self.features * (unlike - unlike.mean([1, 2], keepdim=True)))
        return Graph(graph.links, graph.weights * fading, graph.steps, graph.momentum)

    def forward(self, evidence: Evidence, graph: Graph) -> Tensor:
        """Return `(B, T, N)` in [0, 1]; 0 where no evidence is in reach."""
        return (self.gain * min_max_scale(walk(evidence, graph, graph.steps), self.WEAK)).clamp(max=1)
