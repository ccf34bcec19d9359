"""Weighing saliency maps by how compact they are."""

import torch
from torch import Tensor

from ..ops.grids import pixel_grid


def otsu_threshold(maps: Tensor, bins: int = 32) -> Tensor:
    """Return the `(B,)` thresholds that best part `(B, H, W)` maps in [0, 1] into two classes."""
    levels = (maps.detach().flatten(1) * bins).long().clamp(0, bins - 1)
    counts = levels.new_zeros(levels.shape[0], bins).scatter_add(1, levels, torch.ones_like(levels))
    below, mass = counts.cumsum(1), (counts * torch.arange(bins, device=maps.device)).cumsum(1)
    between = (mass * below[:, -1:] - mass[:, -1:] * below).double().square()
    return ((between / (below * (below[:, -1:] - below)).clamp(min=1)).argmax(1) + 1).to(maps.dtype) / bins


def spatial_variance(maps: Tensor) -> Tensor:
    """Return the `(B,)` variance in position, in short sides, of the pixels above Otsu's threshold.

    A map with no such pixel is as spread out as the whole frame.
    """
    high = (maps >= otsu_threshold(maps)[:, None, None]).flatten(1).to(maps.dtype) + 1e-9
    high = high / high.sum(1, keepdim=True)
    places = pixel_grid(maps)[0].flatten(1).T / min(maps.shape[1], maps.shape[2])
    return (high @ places.square() - (high @ places).square()).sum(1).clamp(min=0)


def compactness_weights(maps: Tensor, least: float = 1e-3) -> Tensor:
    """Return `(B,)` weights that sum to 1, in inverse proportion to each map's spatial variance plus `least`."""
    inverse = 1 / (spatial_variance(maps) + least)
    return inverse / inverse.sum()
