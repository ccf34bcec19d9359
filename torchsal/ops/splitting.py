"""Dividing masks among objects."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .dispatch import operator
from .grids import labels_at
from .pool import region_bounds_reference
from .signature import Limit, bools, int32


def split_masks_reference(masks: Tensor, labels: Tensor, numbers: Tensor) -> tuple[Tensor, Tensor]:
    count, labels = numbers.shape[0], labels_at(labels, masks.shape[1], masks.shape[2])
    objects = torch.where(masks & (labels >= 0) & (labels < count), labels, count)
    bins = objects.flatten(1)
    areas = bins.new_zeros(bins.shape[0], count + 1).scatter_add(1, bins.long(), torch.ones_like(bins))
    extents = torch.cat([region_bounds_reference(objects, count), areas[:, :count, None]], 2)
    return F.pad(numbers, [0, 1])[objects], extents


def _fake(masks: Tensor, labels: Tensor, numbers: Tensor) -> tuple[Tensor, Tensor]:
    return labels.new_empty(masks.shape), labels.new_empty(masks.shape[0], numbers.shape[0], 5)


@operator(
    split_masks_reference,
    _fake,
    masks=bools("B H W"),
    labels=int32("B h w"),
    numbers=int32("K"),
    h=Limit(1),
    w=Limit(1),
)
def split_masks(masks: Tensor, labels: Tensor, numbers: Tensor) -> tuple[Tensor, Tensor]:
    """Give each pixel of `(B, H, W)` `masks` the number of the object that `(B, h, w)` `labels` name under it.

    A label is an index into the `(K,)` `numbers`. A pixel gets 0 if it is outside the mask, or its label is out of
    range. Also returns `(B, K, 5)` int32: each object's `region_bounds`, and its area.

    Example:
        >>> masks, labels = torch.tensor([[[True, False, True, True]]]), torch.tensor([[[0, 1]]]).int()
        >>> split_masks(masks, labels, torch.tensor([7, 9]).int())[0].tolist()
        [[[7, 0, 9, 9]]]
    """
    return torch.ops.torchsal.split_masks(masks, labels, numbers)
