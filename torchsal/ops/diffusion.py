"""Three-term recurrences on a sparse graph, such as Jacobi's with momentum and Clenshaw's."""

import torch
from torch import Tensor

from .dispatch import like_first, operator
from .signature import Limit, floats, int32


def diffuse_reference(source: Tensor, links: Tensor, weights: Tensor, schedule: Tensor) -> Tensor:
    valid = (links >= 0) & (links < links.shape[0])
    index, weights = (links * valid).flatten().long().expand(2, -1), weights * valid
    source = source.T.contiguous()
    previous, current = torch.zeros_like(source), source
    for factors in schedule.unbind(0):
        linked = (current.gather(1, index).view(2, links.shape[0], links.shape[1]) * weights).sum(2)
        previous, current = current, factors[0] * source + factors[1] * linked + factors[2] * previous
    return current.T.contiguous()


@operator(
    diffuse_reference,
    like_first,
    source=floats("nodes 2"),
    links=int32("nodes degree"),
    weights=floats("nodes degree"),
    schedule=floats("steps 3"),
    steps=Limit(1),
)
def diffuse(source: Tensor, links: Tensor, weights: Tensor, schedule: Tensor) -> Tensor:
    """From `x = source`, `(nodes, 2)`, and a previous `x` of zeros, take one step for each row of `schedule`:

        x[i] = row[0] * source[i] + row[1] * sum(weights[i] * x[links[i]]) + row[2] * previous[i]

    `links` is `(nodes, degree)` int32, padded with -1, and `weights` has the same shape.
    """
    return torch.ops.torchsal.diffuse(source, links, weights, schedule)
