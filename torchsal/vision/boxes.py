"""Boxes as `(..., 4)` `x1, y1, x2, y2`. Unlike torchvision's functions, these broadcast and need no slow import."""

import torch
from torch import Tensor


def _areas(low: Tensor, high: Tensor) -> Tensor:
    return torch.mul(*(high - low).clamp(min=0).unbind(-1))


def box_areas(boxes: Tensor) -> Tensor:
    return _areas(*boxes.chunk(2, -1))


def intersection_areas(first: Tensor, second: Tensor) -> Tensor:
    """Return the area of each pair's intersection."""
    (low, high), (other_low, other_high) = first.chunk(2, -1), second.chunk(2, -1)
    return _areas(torch.maximum(low, other_low), torch.minimum(high, other_high))


def box_ious(first: Tensor, second: Tensor) -> Tensor:
    """Return the IoU of each pair."""
    intersection = intersection_areas(first, second)
    return intersection / (box_areas(first) + box_areas(second) - intersection).clamp(min=1e-9)
