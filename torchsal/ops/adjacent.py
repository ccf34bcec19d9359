"""Which regions touch, within a frame and along the flow."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .flow_reading import stays_inside
from .grids import pixel_grid
from .region_overlaps import overlaps


class Adjacency(NamedTuple):
    """Each of `N` regions' `K` strongest links, the strongest first. Both fields are padded with 0.

    Attributes:
        neighbours: `(B, N, K)` int64, the linked regions.
        counts: `(B, N, K)` int32, the strength of each link in pixels. Only padding has 0.
    """

    neighbours: Tensor
    counts: Tensor


def _check_labels(name: str, labels: Tensor) -> None:
    if labels.dim() != 3 or labels.dtype != torch.int32:
        raise ValueError(f"expected {name} as int32 of shape (B, H, W), got {labels.dtype} of {list(labels.shape)}")


def _strongest_links(labels: Tensor, values: Tensor, regions: int, most: int) -> Adjacency:
    neighbours, counts = overlaps(labels, values, regions, min(most, regions))
    return Adjacency(neighbours.long(), counts)


def adjacency(labels: Tensor, regions: int, most: int = 8) -> Adjacency:
    """Link each region of `(B, H, W)` int32 labels to the `most` regions with which it shares the longest borders.

    A count is the number of pixel sides that the two share. Labels outside `[0, regions)` are left out. With
    `most=regions` no link is dropped, and the graph is symmetric.

    Example:
        >>> neighbours, counts = adjacency(torch.tensor([[[0, 1, 1], [0, 2, 2]]]).int(), 3, most=2)
        >>> neighbours[0, 1].tolist(), counts[0, 1].tolist()
        ([2, 0], [2, 1])
    """
    _check_labels("labels", labels)
    wide = F.pad(labels, [1, 1, 1, 1], value=-1.0)
    around = torch.stack([wide[:, 1:-1, :-2], wide[:, 1:-1, 2:], wide[:, :-2, 1:-1], wide[:, 2:, 1:-1]], 1)
    return _strongest_links(labels, around.masked_fill(around == labels[:, None], -1), regions, most)


def flow_adjacency(labels: Tensor, others: Tensor, flow: Tensor, regions: int, most: int = 4) -> Adjacency:
    """Link each region of `labels` to the `most` regions of `others` on which `flow` lands the most of its pixels.

    Both are `(B, H, W)` int32, and `flow` is `(B, 2, H, W)`. A pixel that leaves the frame counts for none.
    """
    _check_labels("labels", labels)
    _check_labels("others", others)
    count, height, width = labels.shape[0], labels.shape[1], labels.shape[2]
    if others.shape != labels.shape or list(flow.shape) != [count, 2, height, width]:
        given = f"{list(others.shape)} and {list(flow.shape)}"
        raise ValueError(f"expected others and flow of the batch and size of labels, {list(labels.shape)}, got {given}")
    x, y = (pixel_grid(flow) + flow.detach()).round_().int().unbind(1)
    index = x.clamp(0, width - 1).add_(y.clamp(0, height - 1), alpha=width).long()
    landed = others.flatten(1).gather(1, index.flatten(1)).view(count, 1, height, width)
    return _strongest_links(labels, landed.masked_fill(~stays_inside(flow), -1), regions, most)
