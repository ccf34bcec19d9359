"""Small helpers for batches of padded sets."""

import torch
from torch import Tensor

from ..ops import dilate


def take(values: Tensor, index: Tensor) -> Tensor:
    """Pick from `values`, `(B, N, ...)`, by `index`, `(B, K...)`, giving `(B, K..., ...)`."""
    if values.shape[0] == 1:
        return values[0][index]
    batch = torch.arange(values.shape[0], device=index.device).view([-1] + [1] * (index.dim() - 1))
    return values[batch, index]


def evenly(odds: Tensor, count: int) -> Tensor:
    """Return `count` indices into the last dimension, at even steps through the running sum of `odds`."""
    odds = odds.detach()
    total = (odds * (2.0**30 / odds.amax(-1, keepdim=True).clamp(min=1e-20))).long().cumsum(-1)  # Exact in any order.
    marks = torch.arange(1, 2 * count, 2, device=odds.device) * total[..., -1:] // (2 * count)
    return torch.searchsorted(total, marks).clamp(max=odds.shape[-1] - 1)


def as_rows(frames: Tensor, count: int) -> Tensor:
    """Turn `(G, ...)` frame numbers, within `G` clips of `count` frames, into row numbers among all their frames."""
    if frames.shape[0] == 1:
        return frames
    starts = torch.arange(0, frames.shape[0] * count, count, device=frames.device)
    return frames + starts.view([-1] + [1] * (frames.dim() - 1))


def length(vectors: Tensor, dim: int = -1) -> Tensor:
    """Return Euclidean lengths, rounded off at zero so that the gradient stays finite."""
    return (vectors.square().sum(dim) + 1e-10).sqrt()


def ramp(values: Tensor, low: float, high: float) -> Tensor:
    """Return 0 up to `low` and 1 from `high` on, with a straight line between."""
    return torch.rsub(values, low / (low - high), alpha=1 / (low - high)).clamp_(0, 1)


def grow(maps: Tensor) -> Tensor:
    """Return the greatest of each pixel's 3 x 3, for `(..., H, W)` floats, or integers below 2 ** 24."""
    if maps.dim() == 4 and maps.is_floating_point():
        return dilate(maps)
    planes = maps.reshape(-1, 1, maps.shape[-2], maps.shape[-1])
    return dilate(planes if maps.is_floating_point() else planes.float()).view(maps.shape).to(maps.dtype)


def quantile(values: Tensor, fraction: float) -> Tensor:
    """Return the nearest-rank quantile of the last dimension, keeping that dimension."""
    size = values.shape[-1]
    return values.topk(size - int(fraction * (size - 1) + 0.5), -1)[0].narrow(-1, -1, 1)


def median(values: Tensor) -> Tensor:
    """Return the median of the last dimension, keeping that dimension."""
    return quantile(values, 0.5)


def min_max_scale(values: Tensor, floor: float) -> Tensor:
    """Min-max scale the last dimension. A range under `floor` is scaled as `floor` is, so that noise stays small."""
    shifted = values - values.amin(-1, keepdim=True)
    return shifted / shifted.amax(-1, keepdim=True).clamp(min=floor)


def saturate(values: Tensor, fraction: float = 0.98) -> Tensor:
    """Scale the last dimension so that all above the `fraction` quantile reach 1. A peak alone may be an outlier."""
    return (values / (quantile(values, fraction) + 1e-6)).clamp(max=1)


def above_median(values: Tensor) -> Tensor:
    """Return how far each value lies above the median of the last dimension, or 0."""
    return (values - median(values)).clamp(min=0)
