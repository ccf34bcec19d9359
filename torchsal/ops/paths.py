"""Shortest paths in small graphs."""

import torch
from torch import Tensor

from .dispatch import like_first, operator
from .signature import Limit, floats, int64


def shortest_paths_reference(start: Tensor, links: Tensor, costs: Tensor, hops: int, bottleneck: bool) -> Tensor:
    index, least = links.clamp(0, start.shape[1] - 1).flatten(1), start
    for _ in range(hops):
        there = least.gather(1, index).view(costs.shape)
        least = torch.minimum(least, (torch.maximum(there, costs) if bottleneck else there + costs).amin(2))
    return least.contiguous()


@operator(
    shortest_paths_reference,
    like_first,
    start=floats("B N"),
    links=int64("B N K"),
    costs=floats("B N K"),
    hops=Limit(1),
    K=Limit(1),
)
def shortest_paths(start: Tensor, links: Tensor, costs: Tensor, hops: int, bottleneck: bool) -> Tensor:
    """Return `(B, N)`: the least cost of a path of up to `hops` links from each node, with the `start` of its last.

    Each node has `(B, N, K)` `links` to others, with their `costs`. A path costs their sum, or with `bottleneck` the
    greatest of them. A link out of range goes to the nearest node in range.
    """
    return torch.ops.torchsal.shortest_paths(start, links, costs, hops, bottleneck)
