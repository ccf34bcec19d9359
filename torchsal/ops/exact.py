"""Sums that give the same bits on every run.

CUDA adds floats in no fixed order in `scatter_add`, `index_add` and a flat `cumsum`, and the order changes the
rounding. Whole numbers add up the same in any order, so these functions count in a tiny unit, in int64.
"""

import math

import torch
from torch import Tensor


def _to_fixed_point(values: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """Return `values` as int64 multiples of a unit, and that unit: the finest in which a sum along `dim` fits."""
    values = values.detach()
    bits = 61 - int(math.log(max(values.shape[dim], 1)) / math.log(2))
    peak = values.abs().amax(dim, keepdim=True).clamp(min=1e-18)
    unit = torch.exp2(peak.log2().ceil() - bits)
    return (values / unit).long(), unit


def plain_scatter_sum(values: Tensor, index: Tensor, size: int) -> Tensor:
    """`scatter_sum`, for values whose order does not matter or where only the gradient is wanted."""
    zeros = values.new_zeros(values.shape[0], values.shape[1], size)
    return zeros.scatter_add(2, index[:, None].expand_as(values), values)


def scatter_sum(values: Tensor, index: Tensor, size: int) -> Tensor:
    """Add `(B, C, n)` values into the `size` bins that the `(B, n)` int64 `index` names. Returns `(B, C, size)`."""
    counts, unit = _to_fixed_point(values, 2)
    sums = plain_scatter_sum(counts, index, size).to(values.dtype) * unit
    if values.requires_grad:
        sums = sums + plain_scatter_sum(values - values.detach(), index, size)  # Zeros that carry the gradient.
    return sums


def running_sum(values: Tensor, dim: int) -> Tensor:
    """Return `values.cumsum(dim)`."""
    counts, unit = _to_fixed_point(values, dim)
    sums = counts.cumsum(dim).to(values.dtype) * unit
    if values.requires_grad:
        sums = sums + (values - values.detach()).cumsum(dim)
    return sums
