"""What a fit minimises."""

import torch
import torch.nn.functional as F
from torch import Tensor


def overlaps(found: Tensor, truth: Tensor, slack: float) -> Tensor:
    """Return the soft IoU of each of `(n, H, W)` maps. `slack` pixels count as shared, so two empty maps agree."""
    shared = (found * truth).sum([1, 2])
    return (shared + slack) / (found.sum([1, 2]) + truth.sum([1, 2]) - shared + slack)


def mask_loss(logits: Tensor, truth: Tensor, known: Tensor, slack: float) -> Tensor:
    """Add up three terms.

    Cross entropy keeps the odds honest. By soft IoU a small object counts as much as a large one. That has no slope
    where an object is wholly overlooked, so the third term raises its very low log-odds.
    """
    entropy = F.binary_cross_entropy_with_logits(logits, truth, known, reduction="none").mean([1, 2])
    area = truth.mean([1, 2])
    by_size = 0.3 / (area.sqrt() + 0.08)
    missed = (1 - overlaps(logits.sigmoid() * known, truth, slack)) * (0.2 + 0.8 * (area > 0))
    overlooked = (F.softplus(-2 - logits) * truth).sum([1, 2]) / (truth.sum([1, 2]) + 4 * slack)
    return (3 * by_size * entropy + missed + 0.15 * overlooked).mean()


def stray_loss(logits: Tensor, truth: Tensor, known: Tensor, cell: int = 16) -> Tensor:
    """Penalise the highest log-odds far from any object. One stray pixel spoils a box, or marks an empty frame."""
    near = F.max_pool2d(F.max_pool2d((truth + 1 - known)[:, None], cell, ceil_mode=True), 3, 1, 1) > 0
    highest = F.max_pool2d(logits[:, None], cell, ceil_mode=True).masked_fill(near, -20.0).amax([1, 2, 3])
    return (F.softplus(highest + 1) * torch.where(near.any(3).any(2)[:, 0], 0.03, 0.2)).mean()
