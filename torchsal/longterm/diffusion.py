"""Spreading saliency between alike superpixels, within frames and along the flow."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..cues.evidence import Evidence
from ..ops import diffuse, link_distances
from ..vision.batched import as_rows, object_rows, stretch
from ..vision.scene import Scene
from ..vision.stage import Stage, weight


class Graph(NamedTuple):
    """The superpixels of each clip, linked, and how to walk along the links.

    Attributes:
        links: `(B, T * N, D)` indices into the clip's superpixels.
        weights: `(B, T * N, D)`, against 1 for average evidence.
        steps: the longest walk.
        momentum: from 1, for plain Jacobi steps, to below 2, which gets as far in about their square root.
    """

    links: Tensor
    weights: Tensor
    steps: int
    momentum: float


def walk(evidence: Evidence, graph: Graph, steps: int, faint: float = 1e-3) -> Tensor:
    """Return the weighted mean of the evidence that a random walk meets; 0 where it meets a weight under `faint`.

    It diffuses the weighted evidence and its weight, and divides, so it need not converge to be right in scale.
    """
    objects, nodes = evidence.saliency.shape[1], graph.links.shape[1]
    links = as_rows(object_rows(graph.links, objects).view(-1, nodes, graph.links.shape[2]), nodes).flatten(0, 1)
    weights, given = object_rows(graph.weights, objects), evidence.weight.reshape(-1, 1)
    total = given + weights.sum(1, keepdim=True) + 1e-6
    source = torch.cat([given * evidence.saliency.reshape(-1, 1), given], 1) / total
    schedule = F.pad(source.new_full([steps, 2], graph.momentum), [0, 1], value=1 - graph.momentum)
    reached, arrived = diffuse(source, links.int(), weights / total, schedule).unbind(1)
    return (reached / (arrived.abs() + faint)).clamp(0, 1).view(evidence.saliency.shape)


def spread(evidence: Evidence, graph: Graph, gain: float, weak: float = 0.3) -> Tensor:
    """Diffuse `evidence`, and scale each frame's peak to `gain`, up to 1. A peak under `weak` is raised less."""
    return (gain * stretch(walk(evidence, graph, graph.steps), weak)).clamp(max=1)


def settle(saliency: Tensor, graph: Graph, firmness: float = 5.0) -> Tensor:
    """Smooth `(B, K, T, N)` saliency lightly, as evidence of the weight `firmness`."""
    return walk(Evidence(saliency, torch.full_like(saliency, firmness)), graph, graph.steps // 2)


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
        """Return `(B, K, T, N)` in [0, 1]; 0 where no evidence is in reach."""
        return spread(evidence, graph, self.gain)
