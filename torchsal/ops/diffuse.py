"""Jacobi iteration on a sparse graph."""

import torch
from torch import Tensor

from .native import Operator, register


def diffuse_reference(source: Tensor, links: Tensor, weights: Tensor, steps: int, momentum: float) -> Tensor:
    valid = (links >= 0) & (links < links.shape[0])
    index, weights = (links * valid).flatten().long().expand(2, -1), weights * valid
    source = source.T.contiguous()
    previous, current = torch.zeros_like(source), source
    for _ in range(steps):
        mean = source + (current.gather(1, index).view(2, links.shape[0], links.shape[1]) * weights).sum(2)
        previous, current = current, torch.lerp(previous, mean, momentum)
    return current.T.contiguous()


register("diffuse", diffuse_reference, lambda source, *_: source.new_empty(source.shape))


class Diffuse(Operator):
    """Start from `x = source`, `(nodes, 2)`, and repeat `x[i] = source[i] + sum(weights[i] * x[links[i]])`.

    `links` is `(nodes, degree)` int32, padded with -1, and `weights` has the same shape. A `momentum` between 1
    and 2 extrapolates each step from the last but one, which gets as far in about the square root of the steps.
    """

    def forward(self, source: Tensor, links: Tensor, weights: Tensor, steps: int, momentum: float) -> Tensor:
        if self.native:
            return torch.ops.torchsal.diffuse(source, links, weights, steps, momentum)
        else:
            return diffuse_reference(source, links, weights, steps, momentum)
