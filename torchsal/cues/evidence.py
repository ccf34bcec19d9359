"""What a cue says.

A cue returns *planes*: a dict of named measurements in natural units. Each is `(B, T, C, N)` on superpixels, or
`(B, T, C, h, w)` on pixels, at any size. `fusion/planes.py` lists them all.
"""

from typing import NamedTuple

import torch
from torch import Tensor


class Evidence(NamedTuple):
    """An opinion on each of `N` superpixels, in `T` frames of `B` clips.

    Attributes:
        saliency: `(B, T, N)` in [0, 1].
        weight: `(B, T, N)`, what that deserves: about 1, or 0 for no opinion.
    """

    saliency: Tensor
    weight: Tensor


def by_frame(values: list[Tensor], regions: int) -> Tensor:
    """Give each of a frame's superpixels its `(B, T, 1)` values, as `(B, T, C, N)` planes."""
    return torch.stack(values, 2).expand(-1, -1, -1, regions)
