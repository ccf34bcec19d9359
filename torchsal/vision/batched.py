"""Small helpers for batches of padded sets."""

import torch
from torch import Tensor


def take(values: Tensor, index: Tensor) -> Tensor:
    """Pick from `values`, `(B, N, ...)`, by `index`, `(B, K...)`, giving `(B, K..., ...)`."""
    flat = values.reshape(values.shape[0], values.shape[1], -1)
    picked = flat.gather(1, index.reshape(index.shape[0], -1, 1).expand(-1, -1, flat.shape[2]))
    return picked.view(list(index.shape) + list(values.shape[2:]))


def length(vectors: Tensor, dim: int = -1) -> Tensor:
    """Return Euclidean lengths, rounded off at zero so that the gradient stays finite."""
    return (vectors.square().sum(dim) + 1e-10).sqrt()


def distances(first: Tensor, second: Tensor) -> Tensor:
    """Return `(B, N, M)` distances between `(B, N, F)` and `(B, M, F)`, rounded off below 0.01."""
    a, b = first.square().sum(2, keepdim=True), second.square().sum(2, keepdim=True)
    left = torch.cat([first, a + 1e-4, torch.ones_like(a)], 2)
    right = torch.cat([-2 * second, torch.ones_like(b), b], 2)
    return (left @ right.mT).clamp(min=1e-5).sqrt()


def quantile(values: Tensor, fraction: float) -> Tensor:
    """Return the nearest-rank quantile of the last dimension, keeping that dimension."""
    size = values.shape[-1]
    return values.topk(size - int(fraction * (size - 1) + 0.5), -1)[0][..., -1:]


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


def join(chunks: list[list[Tensor]]) -> list[Tensor]:
    """Concatenate each field of `chunks` over the first dimension."""
    if len(chunks) == 1:
        return chunks[0]
    return [torch.cat([chunk[field] for chunk in chunks]) for field in range(len(chunks[0]))]
