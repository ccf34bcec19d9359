"""One round of a robust mean, in one pass."""

import torch
from torch import Tensor

from .dispatch import operator
from .signature import floats


def inlier_terms_reference(colours: Tensor, expected: Tensor, weights: Tensor, tolerance: float) -> Tensor:
    squares = (colours - expected).square().mean(1, keepdim=True)
    inliers = weights / (1 + squares / tolerance**2).square()
    return torch.cat([colours * inliers, inliers], 1).contiguous()


def _fake(colours: Tensor, expected: Tensor, weights: Tensor, tolerance: float) -> Tensor:
    return colours.new_empty(colours.shape[0], 4, *colours.shape[2:])


@operator(
    inlier_terms_reference, _fake, colours=floats("B 3 H W"), expected=floats("B 3 h w"), weights=floats("B 1 H W")
)
def inlier_terms(colours: Tensor, expected: Tensor, weights: Tensor, tolerance: float) -> Tensor:
    """Return `(B, 4, H, W)`: `(B, 3, H, W)` `colours` times their weight, and that weight. Their sums give a mean.

    It is the product of `(B, 1, H, W)` `weights` and the Geman-McClure weight of the difference from the `expected`
    colours, which have the same size or one pixel. An RMS difference of `tolerance` leaves a quarter.
    """
    return torch.ops.torchsal.inlier_terms(colours, expected, weights, tolerance)
