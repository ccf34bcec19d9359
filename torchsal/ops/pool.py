"""Sums over labelled regions."""

import torch
from torch import Tensor

from .dispatch import operator
from .exact import plain_scatter_sum, scatter_sum
from .grids import pixel_grid
from .signature import Limit, floats, int32


def _bins(labels: Tensor, regions: int) -> Tensor:
    """Return the `(B, H * W)` bin of each pixel. Bin `regions` takes the labels that are out of range."""
    return torch.where((labels >= 0) & (labels < regions), labels, regions).long().flatten(1)


def _terms(values: Tensor, labels: Tensor, regions: int) -> tuple[Tensor, Tensor]:
    """Return what each pixel adds, and the bin that it adds to."""
    grid = pixel_grid(values).expand(values.shape[0], -1, -1, -1)
    columns = torch.cat([values, grid, torch.ones_like(values[:, :1])], 1).flatten(2)
    return columns, _bins(labels, regions)


def region_sums_reference(values: Tensor, labels: Tensor, regions: int) -> Tensor:
    columns, bins = _terms(values, labels, regions)
    return scatter_sum(columns, bins, regions + 1)[:, :, :regions].mT.contiguous()


def _differentiable_sums(values: Tensor, labels: Tensor, regions: int) -> Tensor:
    """`region_sums` in a form that is cheap to differentiate."""
    return plain_scatter_sum(*_terms(values, labels, regions), regions + 1)[:, :, :regions].mT


@operator(
    region_sums_reference,
    lambda values, labels, regions: values.new_empty(values.shape[0], regions, values.shape[1] + 3),
    _differentiable_sums,
    values=floats("B C H W"),
    labels=int32("B H W"),
    regions=Limit(0),
    C=Limit(1),
)
def region_sums(values: Tensor, labels: Tensor, regions: int) -> Tensor:
    """Sum `values`, `(B, C, H, W)`, over the regions in `labels`, `(B, H, W)` int32.

    Returns `(B, regions, C + 3)`: the channels' sums, the sums of x and y, and the area. Labels outside
    `[0, regions)` are left out.
    """
    return torch.ops.torchsal.region_sums(values, labels, regions)


def region_bounds_reference(labels: Tensor, regions: int) -> Tensor:
    bins = _bins(labels, regions)[..., None].expand(-1, -1, 2)
    places = pixel_grid(labels).flatten(2).mT.expand(bins.shape)
    first = labels.new_full([labels.shape[0], regions + 1, 2], 2147483647).scatter_reduce(1, bins, places, "amin")
    last = torch.full_like(first, -1).scatter_reduce(1, bins, places, "amax")
    return torch.cat([first[:, :regions], last[:, :regions]], 2)


@operator(
    region_bounds_reference,
    lambda labels, regions: labels.new_empty(labels.shape[0], regions, 4),
    labels=int32("B H W"),
    regions=Limit(0),
)
def region_bounds(labels: Tensor, regions: int) -> Tensor:
    """Return `(B, regions, 4)` int32: each region's first x and y, and its last. An empty one's last are -1."""
    return torch.ops.torchsal.region_bounds(labels, regions)


def region_means(values: Tensor, labels: Tensor, regions: int) -> Tensor:
    """Average `(B, C, H, W)` values over `(B, H, W)` int32 labels, as `(B, regions, C)`. An empty region gives 0.

    Example:
        >>> region_means(torch.tensor([[[[1.0, 3.0, 7.0]]]]), torch.tensor([[[0, 0, 1]]]).int(), 2).tolist()
        [[[2.0], [7.0]]]
    """
    sums, _, areas = region_sums(values, labels, regions).split([values.shape[1], 2, 1], 2)
    return sums / areas.clamp(min=1)
