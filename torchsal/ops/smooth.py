"""The recursive filter of the domain transform (Gastal and Oliveira, 2011)."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .native import Operator, register


def _scan(values: Tensor, links: Tensor) -> Tensor:
    """Solve `y[i] = (1 - links[i]) values[i] + links[i] y[i - 1]` along the last axis, doubling the reach each step."""
    total = (1 - links) * values
    reach = 1
    while reach < values.shape[-1]:
        total = torch.addcmul(total, links, F.pad(total[..., :-reach], [reach, 0]))
        links = F.threshold(links * F.pad(links[..., :-reach], [reach, 0]), 1e-18, 0.0)  # Denormals are slow.
        reach *= 2
    return total


def _there_and_back(values: Tensor, links: Tensor) -> Tensor:
    inner = links[..., 1:]
    there = _scan(values, F.pad(inner, [1, 0]))
    return _scan(there.flip(-1), F.pad(inner.flip(-1), [1, 0])).flip(-1)


def smooth_reference(image: Tensor, links: Tensor, passes: int) -> Tensor:
    for _ in range(passes):
        image = _there_and_back(image, links[:, :1])
        image = _there_and_back(image.mT.contiguous(), links[:, 1:].mT.contiguous()).mT.contiguous()
        links = links * links
    return image


register("smooth", smooth_reference, lambda image, links, passes: image.new_empty(image.shape))


class Smooth(Operator):
    """Filter `image`, `(B, C, H, W)`, along rows and then columns, `passes` times, at half the range each time.

    `links`, `(B, 2, H, W)` in [0, 1], says how much passes between a pixel and the one on its left, and above it.
    """

    def forward(self, image: Tensor, links: Tensor, passes: int) -> Tensor:
        if self.native:
            return torch.ops.torchsal.smooth(image, links, passes)
        else:
            return smooth_reference(image, links, passes)
