"""Scores for `(T, 4)` boxes `x1, y1, x2, y2`, one float64 score a frame. A missing box is all zeros."""

import torch
from torch import Tensor

from torchsal.metrics.overlap import Overlap, overlap


def box_overlap(boxes: Tensor, truth: Tensor, alpha: float = 0.5) -> Overlap:
    """Return precision, recall and F over the areas of `boxes` and the true boxes."""
    boxes, truth = _check_boxes(boxes, truth)
    shared = torch.cat([boxes[:, :2].maximum(truth[:, :2]), boxes[:, 2:].minimum(truth[:, 2:])], 1)
    return overlap(_size(shared).prod(1), _size(boxes).prod(1), _size(truth).prod(1), alpha)


def boundary_displacement(boxes: Tensor, truth: Tensor) -> Tensor:
    """Return BDE in pixels: the L2 norm of the differences in the boxes' centre, width and height."""
    boxes, truth = _check_boxes(boxes, truth)
    shift = (boxes - truth).unflatten(1, (2, 2)).mean(1)
    return torch.cat([shift, _size(boxes) - _size(truth)], 1).norm(dim=1)


def _size(boxes: Tensor) -> Tensor:
    return (boxes[:, 2:] - boxes[:, :2]).clamp(min=0)


def _check_boxes(boxes: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    if boxes.shape != truth.shape or boxes.shape[1:] != (4,):
        raise ValueError(f"expected two (T, 4) tensors of boxes, got {tuple(boxes.shape)} and {tuple(truth.shape)}")
    if not boxes.isfinite().all():
        raise ValueError("expected finite boxes, with zeros where there is no object")
    return boxes.detach().double(), truth.double()
