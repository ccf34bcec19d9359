"""Numbering the connected components of masks."""

import torch
from torch import Tensor

from ..ops import components


def label_components(classes: Tensor, max_count: int) -> Tensor:
    """Number the connected components of `(B, H, W)` masks or positive classes from 0, as int32.

    The background is -1. Components past the first `max_count` share the last number.
    """
    roots = components(classes.int()).flatten(1).long()
    is_root = roots == torch.arange(roots.shape[1], device=roots.device)
    numbers = is_root.cumsum(1, dtype=torch.int32).clamp(max=max_count)
    return (numbers.gather(1, roots.clamp(min=0)) * (roots >= 0) - 1).view(classes.shape)
