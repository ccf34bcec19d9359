"""Values on superpixels that the cues return."""

from typing import NamedTuple

import torch
from torch import Tensor


class Evidence(NamedTuple):
    """A saliency score and its weight for each of `N` superpixels, in `T` frames of `B` clips.

    Attributes:
        saliency: `(B, T, N)` in [0, 1].
        weight: `(B, T, N)`, how far to trust the score: about 1, or 0 where nothing is known.
    """

    saliency: Tensor
    weight: Tensor


def broadcast_to_regions(values: list[Tensor], regions: int) -> Tensor:
    """Stack `C` values for each frame, each `(B, T, 1)`, and repeat them for its superpixels as `(B, T, C, N)`."""
    return torch.stack(values, 2).expand(-1, -1, -1, regions)
