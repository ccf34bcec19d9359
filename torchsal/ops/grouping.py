"""Non-maximum suppression that also says which box suppresses which."""

import torch
from torch import Tensor

from .dispatch import operator
from .signature import Limit, floats
from .tracing import can_read_back


def _areas(low: Tensor, high: Tensor) -> Tensor:
    return (high - low).clamp(min=0).prod(1)


def group_boxes_reference(boxes: Tensor, scores: Tensor, agreement: float, most: int) -> Tensor:
    low, high = boxes[:, :2].detach(), boxes[:, 2:].detach()
    overlaps, labels = torch.full_like(scores, -1.0), torch.full_like(scores, -1, dtype=torch.int32)
    counted = is_open = scores > 0
    for group in range(min(most, scores.shape[1])):
        if can_read_back(boxes) and not bool(is_open.any()):
            break
        seed = (scores * is_open).nan_to_num().argmax(1, keepdim=True)
        seed_low, seed_high = low.take_along_dim(seed[:, None], 2), high.take_along_dim(seed[:, None], 2)
        shared = _areas(torch.maximum(low, seed_low), torch.minimum(high, seed_high))
        iou = shared / (_areas(low, high) + _areas(seed_low, seed_high) - shared).clamp(min=1e-9)
        iou = iou.scatter(1, seed, float("inf"))
        is_nearer = counted & (iou > overlaps) & is_open.any(1, keepdim=True)
        overlaps, labels = torch.where(is_nearer, iou, overlaps), labels.masked_fill(is_nearer, group)
        is_open = counted & (overlaps < agreement * scores)
    return labels


@operator(
    group_boxes_reference,
    lambda boxes, scores, *_: scores.new_empty(scores.shape, dtype=torch.int32),
    boxes=floats("B 4 N"),
    scores=floats("B N"),
    most=Limit(0),
)
def group_boxes(boxes: Tensor, scores: Tensor, agreement: float, most: int) -> Tensor:
    """Group each of `B` sets of `(B, 4, N)` boxes, `x1, y1, x2, y2`, and return `(B, N)` int32 groups from 0.

    By falling score, a box becomes the seed of the next group unless its IoU with an earlier seed reaches `agreement`
    times its own score. There are up to `most` seeds. Each other box joins the seed that it overlaps most. One whose
    score is not positive gets -1.

    Example:
        >>> boxes = torch.tensor([[[0.0, 0, 4, 4], [9, 0, 12, 4], [0, 0, 4, 5]]]).mT
        >>> group_boxes(boxes, torch.tensor([[0.7, 0.9, 0.8]]), 0.5, 8).tolist()
        [[1, 0, 1]]
    """
    return torch.ops.torchsal.group_boxes(boxes, scores, agreement, most)
