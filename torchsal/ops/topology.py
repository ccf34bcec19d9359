"""The topology term of Eq. 4: the cheapest way to give a pattern's constraints distinct members of a target's ring."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from .dispatch import like_first, operator, pulled_back
from .signature import Limit, floats, int32
from .subsets import MAX_ROWS, assign_few, subset_start, subset_step


def _members(distances: Tensor, rings: Tensor) -> tuple[Tensor, Tensor]:
    """Return the rings as indices that are safe to gather with, and which of them are not padding."""
    valid = (rings >= 0) & (rings < distances.shape[1])
    return (rings * valid).long(), valid


def topology_columns_reference(distances: Tensor, rings: Tensor, gates: Tensor) -> Tensor:
    members, valid = _members(distances, rings)
    frames, targets, rows, patterns = rings.shape[0], rings.shape[1], distances.shape[2], distances.shape[3]
    chosen = rings.new_empty(frames, targets, patterns, rows)
    for frame in range(frames):  # The costs of one frame at a time bound the memory.
        costs = distances[frame].detach()[members[frame]] * gates[frame, :, :, None, None].detach()
        costs = costs.masked_fill(~valid[frame, :, :, None, None], float("inf")).permute(0, 3, 2, 1)
        chosen[frame] = assign_few(costs.flatten(0, 1)).view(targets, patterns, rows)
    return chosen


def chosen_cost(distances: Tensor, rings: Tensor, gates: Tensor, unmatched: float, columns: Tensor) -> Tensor:
    """Return the cost of the matching `columns`, `(B, N, P, V)`. Its gradient is the operator's."""
    columns = columns.permute(0, 1, 3, 2)
    index = columns.clamp(min=0).long().flatten(2)
    members = _members(distances, rings)[0].gather(2, index).view(columns.shape)
    prices = distances.gather(1, members) * gates.gather(2, index).view(columns.shape)
    return prices.masked_fill(columns < 0, unmatched).sum(2)


def topology_cost_reference(distances: Tensor, rings: Tensor, gates: Tensor, unmatched: float) -> Tensor:
    if distances.requires_grad or gates.requires_grad:
        return chosen_cost(distances, rings, gates, unmatched, topology_columns_reference(distances, rings, gates))
    members, valid = _members(distances, rings)
    frames, targets, rows, patterns = rings.shape[0], rings.shape[1], distances.shape[2], distances.shape[3]
    members = members + distances.shape[1] * torch.arange(frames, device=rings.device)[:, None, None]
    barred = torch.zeros_like(gates).masked_fill(~valid, float("inf"))
    by_row = distances.flatten(0, 1).transpose(0, 1).contiguous()
    least = subset_start(distances.new_zeros(frames * targets, patterns), rows)
    for column in range(rings.shape[2]):
        costs = by_row.index_select(1, members[:, :, column].flatten())
        costs = torch.addcmul(barred[:, :, column].reshape(-1, 1), costs, gates[:, :, column].reshape(-1, 1))
        least = subset_step(least, list(costs.unbind(0)))
    matched = valid.sum(2).clamp(max=rows).view(-1, 1)
    best = torch.full_like(least[0], float("inf"))
    for subset in range(1 << rows):
        size = sum([(subset >> row) & 1 for row in range(rows)])
        best = torch.where(matched == size, torch.minimum(best, least[subset] + unmatched * (rows - size)), best)
    return best.view(frames, targets, patterns)


def _differentiable_cost(distances: Tensor, rings: Tensor, gates: Tensor, unmatched: float) -> Tensor:
    """`topology_cost` in a form that autograd can differentiate, with the kernel's matching held fixed."""
    columns = torch.ops.torchsal.topology_columns(distances.detach(), rings, gates.detach())
    return chosen_cost(distances, rings, gates, unmatched, columns)


def _fake_cost(distances: Tensor, rings: Tensor, gates: Tensor, unmatched: float) -> Tensor:
    return distances.new_empty(*rings.shape[:2], distances.shape[3])


def _fake_columns(distances: Tensor, rings: Tensor, gates: Tensor) -> Tensor:
    return rings.new_empty(*rings.shape[:2], distances.shape[3], distances.shape[2])


_RULES: dict[str, Any] = {
    "distances": floats("B S V P"),
    "rings": int32("B N R"),
    "gates": floats("B N R"),
    "V": Limit(1, MAX_ROWS),
}


@operator(topology_columns_reference, _fake_columns, **_RULES)
def topology_columns(distances: Tensor, rings: Tensor, gates: Tensor) -> Tensor:
    """Return the matching behind `topology_cost`: `(B, N, P, V)` int32 places in each ring, or -1 for none."""
    return torch.ops.torchsal.topology_columns(distances, rings, gates)


def topology_backward_reference(distances: Tensor, rings: Tensor, gates: Tensor, gradient: Tensor) -> Tensor:
    columns = topology_columns_reference(distances, rings, gates)
    return pulled_back(lambda prices: chosen_cost(prices, rings, gates, 0.0, columns), gradient, distances)[0]


@operator(topology_backward_reference, like_first, **_RULES)
def topology_backward(distances: Tensor, rings: Tensor, gates: Tensor, gradient: Tensor) -> Tensor:
    """Return the gradient of `topology_cost` for the distances."""
    return torch.ops.torchsal.topology_backward(distances, rings, gates, gradient)


def _backward(
    needed: Sequence[bool], distances: Tensor, rings: Tensor, gates: Tensor, unmatched: float, gradient: Tensor
) -> list[Tensor] | None:
    return None if needed[2] else [topology_backward(distances, rings, gates, gradient)]


@operator(topology_cost_reference, _fake_cost, _differentiable_cost, _backward, **_RULES)
def topology_cost(distances: Tensor, rings: Tensor, gates: Tensor, unmatched: float) -> Tensor:
    """Return the `(B, N, P)` least cost of matching each of `P` patterns to each of `N` targets, in `B` frames.

    Args:
        distances: `(B, S, V, P)`, from each superpixel to each of a pattern's `V` constraints, 1 to 8.
        rings: `(B, N, R)` int32, each target's ring of superpixels, padded with -1.
        gates: `(B, N, R)`, which scale the distances of each ring member.
        unmatched: what a constraint pays when the ring is too small to serve it.
    """
    return torch.ops.torchsal.topology_cost(distances, rings, gates, unmatched)
