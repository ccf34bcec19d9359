"""Distances between two sets of points, and along the links of a graph."""

import torch
from torch import Tensor

from .dispatch import operator
from .signature import floats, int64


def distances_reference(first: Tensor, second: Tensor) -> Tensor:
    squares = (first.square().sum(2, keepdim=True) + 1e-4) + second.square().sum(2)[:, None]
    return torch.baddbmm(squares, first, second.mT, alpha=-2).clamp(min=1e-5).sqrt()


def link_distances_reference(points: Tensor, links: Tensor) -> Tensor:
    columns = links.clamp(0, points.shape[1] - 1)[..., None].expand(-1, -1, -1, points.shape[2]).unbind(2)
    squares = [(points.gather(1, column) - points).square().sum(2) for column in columns]
    return (torch.stack(squares, 2) + 1e-10).sqrt()


@operator(
    distances_reference,
    lambda first, second: first.new_empty(*first.shape[:2], second.shape[1]),
    first=floats("B N F"),
    second=floats("B M F"),
)
def distances(first: Tensor, second: Tensor) -> Tensor:
    """Return the `(B, N, M)` Euclidean distances between `(B, N, F)` and `(B, M, F)` points.

    They are rounded off below 0.01, as `sqrt(d ** 2 + 1e-4)`, so that equal points have a finite gradient.
    """
    return torch.ops.torchsal.distances(first, second)


@operator(
    link_distances_reference,
    lambda points, links: points.new_empty(links.shape),
    points=floats("B N F"),
    links=int64("B N K"),
)
def link_distances(points: Tensor, links: Tensor) -> Tensor:
    """Return the `(B, N, K)` Euclidean distances from `(B, N, F)` points along `(B, N, K)` int64 `links`."""
    return torch.ops.torchsal.link_distances(points, links)
