"""Random walks over the superpixels of a clip."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import diffuse
from ..vision.batched import as_rows
from .evidence import Evidence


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
    links = as_rows(graph.links, graph.links.shape[1]).flatten(0, 1)
    weights, given = graph.weights.flatten(0, 1), evidence.weight.reshape(-1, 1)
    total = given + weights.sum(1, keepdim=True) + 1e-6
    source = torch.cat([given * evidence.saliency.reshape(-1, 1), given], 1) / total
    schedule = F.pad(source.new_full([steps, 2], graph.momentum), [0, 1], value=1 - graph.momentum)
    reached, arrived = diffuse(source, links.int(), weights / total, schedule).unbind(1)
    return (reached / (arrived.abs() + faint)).clamp(0, 1).view(evidence.saliency.shape)
