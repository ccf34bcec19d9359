"""Random walks over the superpixels of a clip."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import diffuse
from ..vision.tensors import flat_index
from .evidence import Evidence


class Graph(NamedTuple):
    """A weighted graph of each clip's `T * N` superpixels, with `D` links from each, and the settings of a walk on it.

    Attributes:
        links: `(B, T * N, D)` indices into the clip's superpixels.
        weights: `(B, T * N, D)`, the links' weights, on the scale on which a superpixel's evidence weighs about 1.
        steps: the number of iterations, and so the most links that evidence crosses.
        momentum: from 1, for plain Jacobi iterations, to below 2, which gets as far in about their square root.
    """

    links: Tensor
    weights: Tensor
    steps: int
    momentum: float


def random_walk(evidence: Evidence, graph: Graph, min_weight: float = 1e-3) -> Tensor:
    """Return the `(B, T, N)` weighted mean of the saliency that a random walk from each superpixel meets.

    It diffuses the weighted saliency and the weight, and divides, so it need not converge to be right in scale. The
    result fades to 0 where less than `min_weight` arrives.
    """
    links = flat_index(graph.links, graph.links.shape[1]).flatten(0, 1)
    link_weights, node_weights = graph.weights.flatten(0, 1), evidence.weight.reshape(-1, 1)
    total = node_weights + link_weights.sum(1, keepdim=True) + 1e-6
    source = torch.cat([node_weights * evidence.saliency.reshape(-1, 1), node_weights], 1) / total
    schedule = F.pad(source.new_full([graph.steps, 2], graph.momentum), [0, 1], value=1 - graph.momentum)
    saliency, weight = diffuse(source, links.int(), link_weights / total, schedule).unbind(1)
    return (saliency / (weight.abs() + min_weight)).clamp(0, 1).view(evidence.saliency.shape)
