"""Connected components."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from .dispatch import like_first, operator
from .signature import int32
from .tracing import can_read_back


def components_reference(classes: Tensor, corners: bool = True) -> Tensor:
    count, height, width = classes.shape[0], classes.shape[1], classes.shape[2]
    index = torch.arange(height * width, device=classes.device).view(1, height, width)
    kinds, places = F.pad(classes, [1, 1, 1, 0]), F.pad(index, [1, 1, 1, 0])
    # Each pixel is tied to the one on its left and those above it, or to itself where their classes differ.
    ties: list[Tensor] = []
    for y, x in [(1, 0), (0, 0), (0, 1), (0, 2)] if corners else [(1, 0), (0, 1)]:
        alike = (kinds[:, y : y + height, x : x + width] == classes) & (classes > 0)
        ties.append(torch.where(alike, places[:, y : y + height, x : x + width], index))
    tied, roots = torch.cat(ties, 1).flatten(1), index.flatten(1).repeat(count, 1)
    doublings = int(math.log(height * width + 1, 2)) + 1
    for _ in range(2 * doublings):  # Two rounds at least halve the number of trees.
        own, other = roots.repeat(1, len(ties)), roots.gather(1, tied)
        if can_read_back(classes) and torch.equal(own, other):
            break
        roots = roots.scatter_reduce(1, torch.maximum(own, other), torch.minimum(own, other), "amin")
        for _ in range(doublings):
            roots = roots.gather(1, roots)
    return roots.view(count, height, width).int().masked_fill(classes <= 0, -1)


@operator(components_reference, like_first, classes=int32("B H W"))
def components(classes: Tensor, corners: bool = True) -> Tensor:
    """Join the pixels of `(B, H, W)` int32 `classes` that touch and have the same positive class.

    Returns for each pixel the index of its component's first pixel, or -1 where the class is not positive. With
    `corners`, a pixel touches its eight neighbours, and without, four.

    Example:
        >>> components(torch.tensor([[[1, 1, 0, 1, 2]]]).int()).tolist()
        [[[0, 0, -1, 3, 4]]]
    """
    return torch.ops.torchsal.components(classes, corners)
