"""Changing a batch's `(n, h, w)` saliency and ids where hints say so. `target_ids` has the id of each target."""

import torch
from torch import Tensor

from ..vision.tensors import dilate_maps, ramp
from .frames import TargetMaps

MIN_PROBABILITY = 0.05  # A target's probability counts as 0 under this, and as 1 within this of 1.


def _add_rim(maps: Tensor) -> Tensor:
    """Grow maps by the 2 pixels that an id reaches around its object."""
    return dilate_maps(dilate_maps(maps))


def apply_selections(
    saliency: Tensor, ids: Tensor, selected: Tensor, target_ids: Tensor, exclusive: bool
) -> tuple[Tensor, Tensor]:
    """Give the pixels that a target has `selected` its id, of which 0 drops them. If `exclusive`, all others go."""
    new_ids = target_ids[selected]
    if exclusive:
        return saliency * (new_ids > 0), new_ids
    is_selected = selected > 0
    return saliency.masked_fill(is_selected & (new_ids == 0), 0), torch.where(is_selected, new_ids, ids)


def erase_targets(saliency: Tensor, ids: Tensor, maps: TargetMaps, target_ids: Tensor) -> tuple[Tensor, Tensor]:
    """Erase the propagated targets whose id is 0, with their rims."""
    dropped = maps.probability * (target_ids[maps.targets] == 0)
    erased = _add_rim(dropped * (dropped > 0.5)) > 0
    return saliency.masked_fill(erased, 0), ids.masked_fill(erased, 0)


def draw_targets(saliency: Tensor, ids: Tensor, maps: TargetMaps, target_ids: Tensor) -> tuple[Tensor, Tensor]:
    """Draw the propagated targets whose id is not 0. Their soft rims leave other objects as they are."""
    new_ids = target_ids[maps.targets]
    probability = (ramp(maps.probability, MIN_PROBABILITY, 1 - MIN_PROBABILITY) * (new_ids > 0)).to(saliency.dtype)
    inside = new_ids * (probability > 0.5)
    drawn = torch.where(inside > 0, inside, _add_rim(inside) * (saliency <= 0.5))
    saliency = torch.where(drawn > 0, torch.maximum(saliency, probability), saliency)
    return saliency, torch.where((inside > 0) | (ids == 0), drawn, ids)
