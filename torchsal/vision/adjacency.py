"""Which superpixels touch, within a frame and along the flow."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.grids import pixel_grid, stays_inside
from ..ops.overlaps import Overlaps
from .stage import Stage


class Links(NamedTuple):
    """`others`, `(B, N, K)`, names each superpixel's strongest links, and `strength` is 0 for padding."""

    others: Tensor
    strength: Tensor


class Adjacency(Stage):
    """Links each superpixel of `(B, H, W)` labels to its neighbours, by their shared border in superpixel widths."""

    def __init__(self) -> None:
        super().__init__()
        self.overlaps = Overlaps()

    def forward(self, labels: Tensor, regions: int) -> Links:
        wide = F.pad(labels, [1, 1, 1, 1], value=-1.0)
        around = torch.stack([wide[:, 1:-1, :-2], wide[:, 1:-1, 2:], wide[:, :-2, 1:-1], wide[:, 2:, 1:-1]], 1)
        index, count = self.overlaps(
            labels, around.masked_fill(around == labels[:, None], -1), regions, min(8, regions)
        )
        return Links(index.long(), count * (regions / (labels.shape[1] * labels.shape[2])) ** 0.5)

    def along(self, labels: Tensor, others: Tensor, flow: Tensor, regions: int) -> Links:
        """Link each superpixel to those of `others` on which `flow` lands it, by overlap in superpixel areas."""
        height, width = labels.shape[1], labels.shape[2]
        x, y = (pixel_grid(flow) + flow.detach()).round().long().unbind(1)
        landed = others.flatten(1).gather(1, (y.clamp(0, height - 1) * width + x.clamp(0, width - 1)).flatten(1))
        landed = landed.view(-1, 1, height, width).masked_fill(~stays_inside(flow), -1)
        index, count = self.overlaps(labels, landed, regions, min(4, regions))
        return Links(index.long(), count * (regions / (height * width)))


def on_border(labels: Tensor, regions: int) -> Tensor:
    """Return `(B, N)` bool: the superpixels that reach the frame's edge."""
    rim = torch.cat([labels[:, 0], labels[:, -1], labels[:, :, 0], labels[:, :, -1]], 1).long()
    return torch.zeros(labels.shape[0], regions, dtype=torch.bool, device=labels.device).scatter(1, rim, True)


def geodesic(seeds: Tensor, links: Links, costs: Tensor, hops: int) -> Tensor:
    """Return the `(B, N)` least sum of `costs` along `links` to any of the `seeds`; 0 beyond `hops` links."""
    far = 1e4
    reach = (~seeds).to(costs.dtype) * far
    index, costs = links.others.flatten(1), costs.masked_fill(links.strength == 0, far)
    for _ in range(hops):
        reach = torch.minimum(reach, (reach.gather(1, index).view(costs.shape) + costs).amin(2))
    return reach * (reach < far)
