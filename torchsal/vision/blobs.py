"""The connected parts of masks."""

import torch
from torch import Tensor

from ..ops import components


def numbered_blobs(classes: Tensor, most: int) -> Tensor:
    """Number the components of `(B, H, W)` masks or positive classes from 0, as int32, with -1 between them.

    All past the first `most` share the last number.
    """
    roots = components(classes.int()).flatten(1).long()
    numbers = (roots == torch.arange(roots.shape[1], device=roots.device)).cumsum(1, dtype=torch.int32).clamp(max=most)
    return (numbers.gather(1, roots.clamp(min=0)) * (roots >= 0) - 1).view(classes.shape)
