"""Which superpixels touch, within a frame and along the flow."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops.grids import pixel_grid, stays_inside
from .batched import take


class Links(NamedTuple):
    """`index`, `(B, N, K)`, names each superpixel's strongest links, and `strength` is 0 for padding."""

    index: Tensor
    strength: Tensor


def strongest_pairs(first: Tensor, second: Tensor, counted: Tensor, regions: int, keep: int) -> Links:
    """Count the `(B, M)` pairs of labels where `counted`, and keep the `keep` commonest partners of each `first`."""
    # Whole numbers add up the same in any order, and starting from the partner's index breaks ties.
    table = torch.arange(regions, dtype=torch.int32, device=first.device).repeat(first.shape[0], regions)
    table = table.scatter_add_(1, first.long() * regions + second, counted.int() * regions)
    best, index = table.view(-1, regions, regions).topk(min(keep, regions), 2)
    return Links(index, best // regions)


def touching(labels: Tensor, regions: int, keep: int = 8) -> Links:
    """Link each superpixel to its neighbours, by their shared border's length in superpixel widths."""
    before = torch.cat([labels[:, :, :-1].flatten(1), labels[:, :-1].flatten(1)], 1)
    after = torch.cat([labels[:, :, 1:].flatten(1), labels[:, 1:].flatten(1)], 1)
    first, second = torch.cat([before, after], 1), torch.cat([after, before], 1)
    index, count = strongest_pairs(first, second, first != second, regions, keep)
    return Links(index, count * (regions / (labels.shape[1] * labels.shape[2])) ** 0.5)


def following(labels: Tensor, others: Tensor, flow: Tensor, regions: int, keep: int = 4) -> Links:
    """Link each superpixel to those of `others` on which `flow` lands it, by overlap in superpixel areas."""
    height, width = labels.shape[1], labels.shape[2]
    x, y = (pixel_grid(flow) + flow.detach()).round().long().unbind(1)
    landed = others.flatten(1).gather(1, (y.clamp(0, height - 1) * width + x.clamp(0, width - 1)).flatten(1))
    index, count = strongest_pairs(labels.flatten(1), landed, stays_inside(flow).flatten(1), regions, keep)
    return Links(index, count * (regions / (height * width)))


def on_border(labels: Tensor, regions: int) -> Tensor:
    """Return `(B, N)` bool: the superpixels that reach the frame's edge."""
    rim = torch.cat([labels[:, 0], labels[:, -1], labels[:, :, 0], labels[:, :, -1]], 1).long()
    return torch.zeros(labels.shape[0], regions, dtype=torch.bool, device=labels.device).scatter(1, rim, True)


def geodesic(seeds: Tensor, links: Links, costs: Tensor, hops: int) -> Tensor:
    """Return the `(B, N)` least sum of `costs` along `links` to any of the `seeds`; 0 beyond `hops` links."""
    far = 1e4
    reach = (~seeds).to(costs.dtype) * far
    index, costs = links.index.flatten(1), costs.masked_fill(links.strength == 0, far)
    for _ in range(hops):
        reach = torch.minimum(reach, (reach.gather(1, index).view(costs.shape) + costs).amin(2))
    return reach * (reach < far)


def link_differences(values: Tensor, links: Links) -> Tensor:
    """Return `(B, N, K, F)`: each linked superpixel's `(B, N, F)` values less one's own."""
    return take(values, links.index) - values[:, :, None]
