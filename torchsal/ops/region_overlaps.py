"""The commonest values on each labelled region."""

import torch
from torch import Tensor

from .dispatch import operator
from .signature import Limit, int32


def overlaps_reference(labels: Tensor, values: Tensor, regions: int, keep: int) -> tuple[Tensor, Tensor]:
    region = labels[:, None].long()
    counted = (region >= 0) & (region < regions) & (values >= 0) & (values < regions)
    # Each entry starts from its value, which breaks ties, and counts in steps of `regions`.
    table = torch.arange(regions, device=labels.device).repeat(labels.shape[0], regions)
    table = table.scatter_add_(1, ((region * regions + values) * counted).flatten(1), counted.flatten(1) * regions)
    best = table.unflatten(1, [regions, regions]).topk(keep, 2)[0]
    return (best % regions * (best >= regions)).int(), (best // regions).int()


def _fake(labels: Tensor, values: Tensor, regions: int, keep: int) -> tuple[Tensor, Tensor]:
    return labels.new_empty(labels.shape[0], regions, keep), labels.new_empty(labels.shape[0], regions, keep)


@operator(overlaps_reference, _fake, labels=int32("B H W"), values=int32("B K H W"), regions=Limit(0), keep=Limit(0))
def overlaps(labels: Tensor, values: Tensor, regions: int, keep: int) -> tuple[Tensor, Tensor]:
    """Count `values`, `(B, K, H, W)`, over the regions in `labels`, `(B, H, W)`; both int32.

    Returns each region's `keep` commonest values and their counts, both `(B, regions, keep)` and padded with 0. A tie
    goes to the larger value. Labels and values outside `[0, regions)` are left out.
    """
    return torch.ops.torchsal.overlaps(labels, values, regions, keep)
