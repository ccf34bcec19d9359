"""Sums over labelled regions."""

import torch
from torch import Tensor

from .grids import pixel_grid
from .native import Operator, register


def region_sums_reference(values: Tensor, labels: Tensor, regions: int) -> Tensor:
    frames, channels = values.shape[0], values.shape[1] + 3
    grid = pixel_grid(values).expand(frames, -1, -1, -1)
    columns = torch.cat([values, grid, torch.ones_like(values[:, :1])], 1).flatten(2)
    index = torch.where((labels >= 0) & (labels < regions), labels, regions).long().flatten(1)[:, None]
    sums = values.new_zeros(frames, channels, regions + 1).scatter_add(2, index.expand(-1, channels, -1), columns)
    return sums[:, :, :regions].mT.contiguous()


def _fake(values: Tensor, labels: Tensor, regions: int) -> Tensor:
    return values.new_empty(values.shape[0], regions, values.shape[1] + 3)


register("region_sums", region_sums_reference, _fake)


class RegionSums(Operator):
    """Sum `values`, `(B, C, H, W)`, over the regions in `labels`, `(B, H, W)` int32.

    Returns `(B, regions, C + 3)`: the channels' sums, the sums of x and y, and the area. Labels outside
    `[0, regions)` are left out.
    """

    def forward(self, values: Tensor, labels: Tensor, regions: int) -> Tensor:
        if self.native:
            return torch.ops.torchsal.region_sums(values, labels, regions)
        else:
            return region_sums_reference(values, labels, regions)
