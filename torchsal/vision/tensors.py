"""Small functions on batched tensors: indexing, statistics and scaling."""

import torch
from torch import Tensor

from ..ops import dilate


def batch_index(values: Tensor, index: Tensor) -> Tensor:
    """Return `values[b, index[b]]` for each `b`: `(B, N, ...)` values and a `(B, *K)` index give `(B, *K, ...)`."""
    if values.shape[0] == 1:
        return values[0][index]
    batch = torch.arange(values.shape[0], device=index.device).view([-1] + [1] * (index.dim() - 1))
    return values[batch, index]


def systematic_sample(weights: Tensor, count: int) -> Tensor:
    """Draw `(..., count)` indices in proportion to `(..., N)` weights, by systematic sampling without randomness."""
    weights = weights.detach()
    # A sum of integers is the same in any order, and so on any device.
    totals = (weights / weights.amax(-1, keepdim=True).clamp(min=1e-20) * 2.0**30).long().cumsum(-1)
    positions = torch.arange(1, 2 * count, 2, device=weights.device) * totals[..., -1:] // (2 * count)
    return torch.searchsorted(totals, positions).clamp(max=weights.shape[-1] - 1)


def flat_index(index: Tensor, count: int) -> Tensor:
    """Turn a `(B, ...)` index into the second axis of a `(B, count, ...)` tensor into one into its `flatten(0, 1)`."""
    if index.shape[0] == 1:
        return index
    starts = torch.arange(0, index.shape[0] * count, count, device=index.device)
    return index + starts.view([-1] + [1] * (index.dim() - 1))


def smooth_norm(vectors: Tensor, dim: int = -1) -> Tensor:
    """Return the Euclidean norm along `dim`, smoothed at zero so that the gradient stays finite."""
    return (vectors.square().sum(dim) + 1e-10).sqrt()


def ramp(values: Tensor, low: float, high: float) -> Tensor:
    """Return 0 up to `low` and 1 from `high` on, with a straight line between."""
    return torch.rsub(values, low / (low - high), alpha=1 / (low - high)).clamp_(0, 1)


def dilate_maps(maps: Tensor) -> Tensor:
    """Dilate `(..., H, W)` maps by a 3 x 3 square. Unlike `ops.dilate`, it takes bools and integers below 2 ** 24."""
    if maps.dim() == 4 and maps.is_floating_point():
        return dilate(maps)
    planes = maps.reshape(-1, 1, maps.shape[-2], maps.shape[-1])
    return dilate(planes if maps.is_floating_point() else planes.float()).view(maps.shape).to(maps.dtype)


def quantile(values: Tensor, fraction: float) -> Tensor:
    """Return the nearest-rank quantile of `(..., N)` values, as `(..., 1)`."""
    size = values.shape[-1]
    return values.topk(size - int(fraction * (size - 1) + 0.5), -1)[0].narrow(-1, -1, 1)


def median(values: Tensor) -> Tensor:
    """Return the median of `(..., N)` values, as `(..., 1)`. Of two middle values it is the greater."""
    return quantile(values, 0.5)


def scale_by_quantile(values: Tensor, fraction: float, min_peak: float = 1e-6) -> Tensor:
    """Scale the last dimension so that its `fraction` quantile, or else `min_peak`, is 1, and clamp at 1."""
    return (values / quantile(values, fraction).clamp(min=min_peak)).clamp(max=1)


def min_max_scale(values: Tensor, min_range: float) -> Tensor:
    """Scale the last dimension to [0, 1]. A range under `min_range` is scaled less, so that noise stays small."""
    shifted = values - values.amin(-1, keepdim=True)
    return shifted / shifted.amax(-1, keepdim=True).clamp(min=min_range)


def softmax_(scores: Tensor) -> Tensor:
    """Return the softmax of the last dimension, without the denormals that slow a CPU. It overwrites `scores`."""
    return scores.sub_(scores.detach().amax(-1, keepdim=True)).clamp_(min=-40.0).softmax(-1)


def soft_mask(saliency: Tensor) -> Tensor:
    """Return what `saliency` marks: 0 where it is clearly under one half, and 1 where it is clearly over."""
    return ramp(saliency, 0.3, 0.7)
