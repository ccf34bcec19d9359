"""The densest colour among a pixel's samples."""

import torch
from torch import Tensor

from .dispatch import operator
from .signature import floats


def mean_shift_reference(samples: Tensor, weights: Tensor, start: Tensor, tolerance: float) -> Tensor:
    offsets = samples - start[:, None]
    pull = weights / (1 + offsets.square().mean(2, keepdim=True) / (tolerance * tolerance)).square()
    return start + (pull * offsets).sum(1) / (pull.sum(1) + 1e-12)


@operator(
    mean_shift_reference,
    lambda samples, weights, start, tolerance: start.new_empty(start.shape),
    samples=floats("B S 3 H W"),
    weights=floats("B S 1 H W"),
    start=floats("B 3 H W"),
)
def mean_shift(samples: Tensor, weights: Tensor, start: Tensor, tolerance: float) -> Tensor:
    """Move `start`, `(B, 3, H, W)`, to the mean of the `(B, S, 3, H, W)` `samples` that are near it in colour.

    It is one step of reweighted least squares under the Geman-McClure loss. A sample keeps a quarter of its
    `weights`, `(B, S, 1, H, W)`, where it differs by `tolerance` in each channel.
    """
    return torch.ops.torchsal.mean_shift(samples, weights, start, tolerance)
