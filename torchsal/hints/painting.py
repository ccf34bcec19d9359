"""Changing a batch's saliency and ids where hints say so, and nowhere else."""

import torch
from torch import Tensor

from ..vision.batched import grow, ramp
from .frames import Claims

FAINT = 0.05  # A target's chance counts as 0 under this.
RIM = 2  # An id reaches this many pixels around its object, and a dropped target takes as many along.


def _widened(maps: Tensor) -> Tensor:
    for _ in range(RIM):
        maps = grow(maps)
    return maps


def with_picks(saliency: Tensor, ids: Tensor, picked: Tensor, target_ids: Tensor, alone: bool) -> tuple[Tensor, Tensor]:
    """Give the pixels that a target has `picked` its id, of which 0 drops them. If they are `alone`, all others go."""
    new_ids = target_ids[picked]
    if alone:
        return saliency * (new_ids > 0), new_ids
    named = picked > 0
    return saliency.masked_fill(named & (new_ids == 0), 0), torch.where(named, new_ids, ids)


def without_dropped(saliency: Tensor, ids: Tensor, claims: Claims, target_ids: Tensor) -> tuple[Tensor, Tensor]:
    """Erase the followed targets whose id is 0."""
    dropped = claims.chance * (target_ids[claims.targets] == 0)
    erased = _widened(dropped * (dropped > 0.5))
    return saliency.masked_fill(erased > 0, 0), ids.masked_fill(erased > 0, 0)


def with_drawn(saliency: Tensor, ids: Tensor, claims: Claims, target_ids: Tensor) -> tuple[Tensor, Tensor]:
    """Put in the followed targets that have an id. Their soft rims leave other objects as they are."""
    new_ids = target_ids[claims.targets]
    chance = (ramp(claims.chance, FAINT, 1 - FAINT) * (new_ids > 0)).to(saliency.dtype)
    inside = new_ids * (chance > 0.5)
    rim = _widened(inside) * (saliency <= 0.5)
    drawn = torch.where(inside > 0, inside, rim)
    saliency = torch.where(drawn > 0, torch.maximum(saliency, chance), saliency)
    return saliency, torch.where((inside > 0) | (ids == 0), drawn, ids)
