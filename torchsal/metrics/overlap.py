"""Precision, recall and F from areas, and the input checks that maps and masks share."""

from typing import NamedTuple

import torch
from torch import Tensor


class Overlap(NamedTuple):
    """Precision, recall and their weighted harmonic mean, in float64. Each is 0 where nothing overlaps."""

    precision: Tensor
    recall: Tensor
    f: Tensor


def ratio(numerator: Tensor, denominator: Tensor, empty: float = 0.0) -> Tensor:
    """Divide in float64, giving `empty` where the denominator is zero."""
    return torch.where(denominator != 0, numerator.double() / denominator, empty)


def overlap(shared: Tensor, predicted: Tensor, true: Tensor, alpha: float) -> Overlap:
    """Score a prediction from its area, the true area and the area that they share.

    F = (1 + alpha) P R / (alpha P + R). Saliency papers call `alpha` beta squared.
    """
    precision, recall = ratio(shared, predicted), ratio(shared, true)
    return Overlap(precision, recall, ratio((1 + alpha) * precision * recall, alpha * precision + recall))


def area(mask: Tensor) -> Tensor:
    """Return the `(T,)` pixel counts of `(T, H, W)` masks. On the CPU this is many times faster than `sum`."""
    return torch.stack([frame.count_nonzero() for frame in mask])


def labelled_pixels(truth: Tensor, void: Tensor | None) -> Tensor:
    """Return where `truth` has a label: outside the bool `void`, which has the same shape, or else everywhere."""
    if void is None:
        return torch.ones_like(truth, dtype=torch.bool)
    if void.dtype != torch.bool or void.shape != truth.shape:
        raise ValueError(f"expected void as a {tuple(truth.shape)} bool tensor, got {void.dtype} {tuple(void.shape)}")
    return ~void


def check_pair(prediction: Tensor, truth: Tensor) -> None:
    """Raise unless `truth` is a non-empty `(T, H, W)` bool tensor of the same shape as `prediction`."""
    if truth.dtype != torch.bool or truth.dim() != 3 or truth.numel() == 0:
        raise ValueError(f"expected truth as a non-empty (T, H, W) bool tensor, got {truth.dtype} {tuple(truth.shape)}")
    if prediction.shape != truth.shape:
        raise ValueError(f"expected a prediction of shape {tuple(truth.shape)}, got {tuple(prediction.shape)}")
