"""Exact assignment of a few rows by going through their subsets, for very many small problems at once."""

import torch
from torch import Tensor

MAX_ROWS = 8  # As in csrc/assignment/kernel.h.


def subset_step(least: list[Tensor], costs: list[Tensor]) -> list[Tensor]:
    """Offer one more column, at `costs[row]`. `least[s]` is the least cost of matching the rows in the bit set `s`."""
    result = [least[0]]
    for subset in range(1, len(least)):
        best = least[subset]
        for row in range(len(costs)):
            if (subset >> row) & 1 == 1:
                best = torch.minimum(best, least[subset ^ (1 << row)] + costs[row])
        result.append(best)
    return result


def subset_start(like: Tensor, rows: int) -> list[Tensor]:
    return [torch.full_like(like, float("inf") if subset > 0 else 0.0) for subset in range(1 << rows)]


def assign_few(costs: Tensor) -> Tensor:
    """Return the columns of `(B, rows, columns)` costs. A column is finite in every row, or in none."""
    costs = costs.detach()
    count, rows, columns = costs.shape[0], costs.shape[1], costs.shape[2]
    bits = torch.ones(rows, dtype=torch.long, device=costs.device) << torch.arange(rows, device=costs.device)
    least = subset_start(costs.new_zeros(count), rows)
    tables = [torch.stack(least, 1)]
    for column in range(columns):
        least = subset_step(least, list(costs[:, :, column].unbind(1)))
        tables.append(torch.stack(least, 1))

    sizes = ((torch.arange(1 << rows, device=costs.device)[:, None] & bits) > 0).sum(1)
    matched = costs[:, 0].isfinite().sum(1, keepdim=True).clamp(max=rows)
    subset = tables[-1].masked_fill(sizes != matched, float("inf")).argmin(1, keepdim=True)
    chosen = torch.full([count, rows], -1, dtype=torch.int32, device=costs.device)
    for column in range(columns - 1, -1, -1):
        through = tables[column].gather(1, subset & ~bits) + costs[:, :, column]
        price, row = through.masked_fill((subset & bits) == 0, float("inf")).min(1, keepdim=True)
        taken = (bits == bits[row]) & (price < tables[column].gather(1, subset))
        chosen = chosen.masked_fill(taken, column)
        subset = subset - (taken * bits).sum(1, keepdim=True)
    return chosen
