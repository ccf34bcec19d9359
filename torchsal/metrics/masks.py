"""Scores for binary masks. Each takes `(T, H, W)` bool tensors and gives one float64 score a frame."""

import math

import torch
from torch import Tensor

from torchsal.metrics.overlap import Overlap, area, check_pair, overlap, ratio


def jaccard(mask: Tensor, truth: Tensor) -> Tensor:
    """Return J, the intersection over the union. Two empty masks score 1."""
    check_masks(mask, truth)
    return ratio(area(mask & truth), area(mask | truth), empty=1.0)


def mask_overlap(mask: Tensor, truth: Tensor, alpha: float = 0.5) -> Overlap:
    """Return precision, recall and F over pixels."""
    check_masks(mask, truth)
    return overlap(area(mask & truth), area(mask), area(truth), alpha)


def boundary_f(mask: Tensor, truth: Tensor, tolerance: float = 0.008) -> Tensor:
    """Return DAVIS's contour accuracy: the F1 of outline pixels within `tolerance` diagonals of the other outline."""
    check_masks(mask, truth)
    radius = math.ceil(tolerance * math.hypot(*truth.shape[1:]))
    scores = []
    for predicted, true in zip(mask, truth, strict=True):
        outline, true_outline = _outline(predicted), _outline(true)
        precision, recall = _share_near(outline, true_outline, radius), _share_near(true_outline, outline, radius)
        scores.append(ratio(2 * precision * recall, precision + recall))
    return torch.stack(scores)


def check_masks(mask: Tensor, truth: Tensor) -> None:
    """Raise unless both are bool masks of one shape."""
    check_pair(mask, truth)
    if mask.dtype != torch.bool:
        raise ValueError(f"expected a bool mask, got {mask.dtype}")


def _outline(mask: Tensor) -> Tensor:
    """Return the `(N, 2)` row and column of the pixels that differ from the next one right, below or between."""
    levels = mask.view(torch.uint8)
    edge = torch.zeros_like(levels)
    edge[:, :-1] = levels[:, :-1] ^ levels[:, 1:]
    edge[:-1] |= levels[:-1] ^ levels[1:]
    edge[:-1, :-1] |= levels[:-1, :-1] ^ levels[1:, 1:]
    rows = edge.amax(1).nonzero()[:, 0]
    points = edge[rows].nonzero()
    return torch.stack([rows[points[:, 0]], points[:, 1]], 1)


def _share_near(points: Tensor, others: Tensor, radius: int) -> Tensor:
    """Return the share of `points` that have one of `others` within `radius`; 1 if there are no points."""
    if len(points) == 0 or len(others) == 0:
        return torch.tensor(float(len(points) == 0), dtype=torch.float64, device=points.device)
    both = torch.cat([points, others])
    corner = both.amin(0) - radius - 1
    height, width = (both.amax(0) - corner + radius + 1).tolist()
    starts, marks = (both - corner).mul(both.new_tensor([width, 1])).sum(1).split([len(points), len(others)])
    # A disc is one run of pixels in each of its rows, and a running count tells whether a run holds a mark.
    running = both.new_zeros(height * width, dtype=torch.int32).index_fill_(0, marks, 1).cumsum(0, dtype=torch.int32)
    runs = [(dy * width, math.isqrt(radius**2 - dy**2)) for dy in range(-radius, radius + 1)]
    ends = both.new_tensor([(row - half - 1, row + half) for row, half in runs])
    before, after = running.take(starts[:, None, None] + ends).unbind(2)
    return (after > before).any(1).double().mean()
