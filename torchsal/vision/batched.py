"""Small helpers for batches of padded sets."""

import torch
from torch import Tensor


def take(values: Tensor, index: Tensor) -> Tensor:
    """Pick from `values`, `(B, N, ...)`, by `index`, `(B, K...)`, giving `(B, K..., ...)`."""
    batch = torch.arange(values.shape[0], device=index.device).view([-1] + [1] * (index.dim() - 1))
    return values[batch, index]


def length(vectors: Tensor, dim: int = -1) -> Tensor:
    """Return Euclidean lengths, rounded off at zero so that the gradient stays finite."""
    return (vectors.square().sum(dim) + 1e-10).sqrt()


def quantile(values: Tensor, fraction: float) -> Tensor:
    """Return the nearest-rank quantile of the last dimension, keeping that dimension."""
    size = values.shape[-1]
    return values.topk(size - int(fraction * (size - 1) + 0.5), -1)[0].narrow(-1, -1, 1)


def stretch(values: Tensor, floor: float) -> Tensor:
    """Min-max scale the last dimension. A range under `floor` is scaled as `floor` is, so that noise stays small."""
    shifted = values - values.amin(-1, keepdim=True)
    return shifted / shifted.amax(-1, keepdim=True).clamp(min=floor)


def saturate(values: Tensor) -> Tensor:
    """Scale the last dimension so that its top 2% reach 1."""
    return (values / (quantile(values, 0.98) + 1e-6)).clamp(max=1)


def above_median(values: Tensor) -> Tensor:
    """Return how far each value lies above the median of the last dimension, or 0."""
    return (values - quantile(values, 0.5)).clamp(min=0)


def fill(whole: list[Tensor], parts: list[Tensor], start: int, count: int) -> list[Tensor]:
    """Write one chunk's `parts` into `whole`, from row `start` of `count`. The chunk at 0 makes `whole`.

    Concatenating at the end would hold every field twice, and a long clip pays for each page of memory that it touches.
    """
    if parts[0].shape[0] == count:
        return parts
    if start == 0:
        whole = [part.new_empty([count] + list(part.shape[1:])) for part in parts]
    for field, part in enumerate(parts):
        whole[field][start : start + part.shape[0]] = part
    return whole
