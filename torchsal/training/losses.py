"""The losses of the fusion and of the tracker's network.

Each takes `(n, H, W)` maps: the `truth` in [0, 1], and `known`, which is 1 where the truth is labelled.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from .labelled import COVERED, UNLABELLED


def decode_masks(masks: Tensor) -> tuple[Tensor, Tensor]:
    """Return the `truth` and `known` maps of uint8 masks."""
    known = (masks != UNLABELLED).float()
    return masks * known / COVERED, known


def soft_iou(probabilities: Tensor, truth: Tensor, smoothing: float) -> Tensor:
    """Return the `(n,)` IoU. `smoothing` pixels count as shared, so two empty maps agree."""
    shared = (probabilities * truth).sum([1, 2])
    return (shared + smoothing) / (probabilities.sum([1, 2]) + truth.sum([1, 2]) - shared + smoothing)


def mask_loss(logits: Tensor, truth: Tensor, known: Tensor, smoothing: float) -> Tensor:
    """Return the sum of cross entropy, a soft IoU loss and a term for missed objects.

    Cross entropy keeps the probabilities calibrated. By soft IoU a small object counts as much as a large one. That
    has no gradient where an object is wholly missed, so the third term raises such an object's very low logits.
    """
    entropy = F.binary_cross_entropy_with_logits(logits, truth, known, reduction="none").mean([1, 2])
    area = truth.mean([1, 2])
    size_weight = 0.3 / (area.sqrt() + 0.08)
    iou_loss = (1 - soft_iou(logits.sigmoid() * known, truth, smoothing)) * (0.2 + 0.8 * (area > 0))
    missed = (F.softplus(-2 - logits) * truth).sum([1, 2]) / (truth.sum([1, 2]) + 4 * smoothing)
    return (3 * size_weight * entropy + iou_loss + 0.15 * missed).mean()


def stray_loss(logits: Tensor, truth: Tensor, known: Tensor, cell: int = 16) -> Tensor:
    """Penalise the highest logit that is more than a `cell` of pixels from any object.

    One stray pixel spoils a box, or marks an empty frame.
    """
    near = F.max_pool2d(F.max_pool2d((truth + 1 - known)[:, None], cell, ceil_mode=True), 3, 1, 1) > 0
    highest = F.max_pool2d(logits[:, None], cell, ceil_mode=True).masked_fill(near, -20.0).amax([1, 2, 3])
    return (F.softplus(highest + 1) * torch.where(near.any(3).any(2)[:, 0], 0.03, 0.2)).mean()
