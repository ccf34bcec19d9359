"""Weighing saliency maps by how compact they are."""

import torch
from torch import Tensor

from ..ops.grids import pixel_grid


def otsu_threshold(maps: Tensor, bins: int = 32) -> Tensor:
    """Return the `(...)` thresholds that best part `(..., H, W)` maps in [0, 1] into two classes."""
    values = maps.detach().flatten(-2)[..., None]
    thresholds = torch.linspace(1 / bins, 1, bins, dtype=maps.dtype, device=maps.device)
    above = (values >= thresholds).to(maps.dtype)
    count, surplus = above.sum(-2, keepdim=True), (values - values.mean(-2, keepdim=True)).mT @ above
    return thresholds.take((surplus.square() / (count * (values.shape[-2] - count)).clamp(min=1)).argmax(-1))[..., 0]


def compactness_weights(maps: Tensor, floor: float = 1e-3) -> Tensor:
    """Return `(..., K)` weights for `(..., K, H, W)` maps, which sum to 1.

    They are inverse to `floor` plus the variance in position, in short sides, of the pixels above Otsu's threshold. A
    map with no such pixel is as spread out as the whole frame.
    """
    is_high = (maps >= otsu_threshold(maps)[..., None, None]).flatten(-2).to(maps.dtype)
    shares = (is_high * 30).softmax(-1)  # Even among those pixels, or among all if there is none.
    coordinates = pixel_grid(maps)[0].flatten(1).T
    mean, side = shares @ coordinates, min(maps.shape[-2], maps.shape[-1])
    variance = (shares @ coordinates.square()).addcmul(mean, mean, value=-1).sum(-1)
    inverse = (variance + floor * side**2).reciprocal()
    return inverse / inverse.sum(-1, keepdim=True)


def weighted_sum(maps: Tensor, weights: Tensor) -> Tensor:
    """Return the `(B, 1, H, W)` sums of `(B, K, H, W)` maps by `(B, K)` weights."""
    return (weights[:, None] @ maps.flatten(2)).unflatten(2, maps.shape[2:])
