"""Three-term recurrences on a sparse graph, such as Jacobi's with momentum and Clenshaw's."""

import torch
from torch import Tensor

from .native import Operator, register


def diffuse_reference(source: Tensor, links: Tensor, weights: Tensor, schedule: Tensor) -> Tensor:
    valid = (links >= 0) & (links < links.shape[0])
    index, weights = (links * valid).flatten().long().expand(2, -1), weights * valid
    source = source.T.contiguous()
    previous, current = torch.zeros_like(source), source
    for factors in schedule.unbind(0):
        linked = (current.gather(1, index).view(2, links.shape[0], links.shape[1]) * weights).sum(2)
        previous, current = current, factors[0] * source + factors[1] * linked + factors[2] * previous
    return current.T.contiguous()


register("diffuse", diffuse_reference, lambda source, *_: source.new_empty(source.shape))


class Diffuse(Operator):
    """From `x = source`, `(nodes, 2)`, and a previous `x` of zeros, take one step for each row `a, b, c` of `schedule`:

        x[i] = a * source[i] + b * sum(weights[i] * x[links[i]]) + c * previous[i]

    `links` is `(nodes, degree)` int32, padded with -1, and `weights` has the same shape.
    """

    def forward(self, source: Tensor, links: Tensor, weights: Tensor, schedule: Tensor) -> Tensor:
        if self.native:
            return torch.ops.torchsal.diffuse(source, links, weights, schedule)
        else:
            return diffuse_reference(source, links, weights, schedule)
