"""The Hungarian method by shortest augmenting paths, for problems of any size."""

from typing import NamedTuple

import torch
from torch import Tensor

from .dispatch import operator
from .signature import floats
from .tracing import can_read_back


class _Paths(NamedTuple):
    """The shortest paths from one row of each problem, as far as the nearest free column.

    Attributes:
        reach: `(B, columns)` the length of the path to each column.
        via: `(B, columns)` the last row on the path to each column.
        settled: `(B, columns)` whether the path to each column is final.
        length: `(B, 1)` the length of the longest settled path.
        end: `(B, 1)` the free column, or -1 if none can be reached.
    """

    reach: Tensor
    via: Tensor
    settled: Tensor
    length: Tensor
    end: Tensor


def _search(costs: Tensor, row_potential: Tensor, column_potential: Tensor, owner: Tensor, start: int) -> _Paths:
    """Run Dijkstra's search from row `start` on the reduced costs. `owner` has each column's row so far, or -1."""
    reach, via = torch.full_like(column_potential, float("inf")), torch.zeros_like(owner)
    settled, length = torch.zeros_like(owner, dtype=torch.bool), torch.zeros_like(reach[:, :1])
    row, end = torch.full_like(owner[:, :1], start), torch.full_like(owner[:, :1], -1)
    is_searching = row >= 0
    for _ in range(min(start + 1, costs.shape[2])):
        prices = costs.gather(1, row[:, :, None].expand(-1, -1, costs.shape[2]))[:, 0]
        through = length - row_potential.gather(1, row) + prices - column_potential
        shorter = is_searching & ~settled & (through < reach)
        reach, via = torch.where(shorter, through, reach), torch.where(shorter, row, via)
        pending = reach.masked_fill(settled, float("inf"))
        nearest = pending.amin(1, keepdim=True)
        column = ((pending == nearest) * (1 + (owner < 0))).argmax(1, keepdim=True)  # A free column wins a tie.
        is_searching = is_searching & nearest.isfinite()
        length = torch.where(is_searching, nearest, length)
        settled = settled | torch.zeros_like(settled).scatter(1, column, is_searching)
        row = owner.gather(1, column)
        end = torch.where(is_searching & (row < 0), column, end)
        is_searching, row = is_searching & (row >= 0), row.clamp(min=0)
        if can_read_back(costs) and not bool(is_searching.any()):
            break
    return _Paths(reach, via, settled, length, end)


def _augment(owner: Tensor, via: Tensor, column: Tensor, start: int) -> Tensor:
    """Give each column on the path that ends at `column`, if that is not -1, to the row before it."""
    before = owner
    for _ in range(start + 1):
        place = column.clamp(min=0)
        row = via.gather(1, place)
        owner = torch.where(column >= 0, owner.scatter(1, place, row), owner)
        column = (before == row).byte().argmax(1, keepdim=True).masked_fill((column < 0) | (row == start), -1)
        if can_read_back(owner) and not bool((column >= 0).any()):
            break
    return owner


def _owners(costs: Tensor) -> Tensor:
    """Return the `(B, columns)` row of each column, or -1."""
    count, rows, columns = costs.shape[0], costs.shape[1], costs.shape[2]
    costs = costs.detach().double().masked_fill(~costs.isfinite(), float("inf"))
    row_potential, column_potential = costs.new_zeros(count, rows), costs.new_zeros(count, columns)
    owner = torch.full([count, columns], -1, dtype=torch.long, device=costs.device)
    for start in range(rows):
        paths = _search(costs, row_potential, column_potential, owner, start)
        passed, rivals = paths.settled & (owner >= 0), owner.clamp(min=0)
        # With no free column in reach, the new row takes another's place only where that lowers the total.
        change = (paths.reach - row_potential.gather(1, rivals)).masked_fill(~passed, float("inf"))
        gain, displaced = change.min(1, keepdim=True)
        end = torch.where(paths.end >= 0, paths.end, displaced.masked_fill(gain >= 0, -1))
        slack = (paths.length - paths.reach).masked_fill(~passed, 0.0)
        row_potential = row_potential + costs.new_zeros(count, rows + 1).scatter(1, owner + 1, slack)[:, 1:]
        column_potential = column_potential - slack
        row_potential[:, start] = paths.length[:, 0]
        owner = _augment(owner, paths.via, end, start)
    return owner


def assign_reference(costs: Tensor) -> Tensor:
    tables = costs[None].flatten(0, -3)
    count, rows, columns = tables.shape[0], tables.shape[1], tables.shape[2]
    if rows > columns:  # As in the kernel, the shorter side serves as the rows.
        chosen = _owners(tables.mT)
    else:
        places = torch.arange(columns, device=costs.device).expand(count, -1)
        chosen = places.new_full([count, rows + 1], -1).scatter(1, _owners(tables) + 1, places)[:, 1:]
    return chosen.int().reshape(costs.shape[:-1])


def _fake(costs: Tensor) -> Tensor:
    return costs.new_empty(costs.shape[:-1], dtype=torch.int32)


@operator(assign_reference, _fake, costs=floats("... rows columns"))
def assign(costs: Tensor) -> Tensor:
    """Return the `(..., rows)` int32 columns of least total cost, for `(..., rows, columns)` costs of any size.

    A cost that is not finite forbids its pair. As many rows as possible are matched, and those that are best left out
    get -1. A row that allows no column costs almost nothing, so tables may be padded with `inf`. The CPU and CUDA
    kernels give the same columns, ties included.

    Example:
        >>> assign(torch.tensor([[1.0, 2.0], [1.0, 5.0]])).tolist()
        [1, 0]
    """
    return torch.ops.torchsal.assign(costs)
