"""Distances between two sets of points."""

import torch
from torch import Tensor

from .native import Operator, register


def distances_reference(first: Tensor, second: Tensor) -> Tensor:
    squares = (first.square().sum(2, keepdim=True) + 1e-4) + second.square().sum(2)[:, None]
    return torch.baddbmm(squares, first, second.mT, alpha=-2).clamp(min=1e-5).sqrt()


register("distances", distances_reference, lambda first, second: first.new_empty(*first.shape[:2], second.shape[1]))


class Distances(Operator):
    """Return the `(B, N, M)` Euclidean distances between `(B, N, F)` and `(B, M, F)` points.

    They are rounded off below 0.01, as `sqrt(d ** 2 + 1e-4)`, so that equal points have a finite gradient.
    """

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        if self.native:
            return torch.ops.torchsal.distances(first, second)
        else:
            return distances_reference(first, second)
