"""What a cue says."""

from typing import NamedTuple

from torch import Tensor


class Evidence(NamedTuple):
    """An opinion on each of `N` superpixels, in `T` frames of `B` clips, for each of `K` objects.

    Attributes:
        saliency: `(B, K, T, N)` in [0, 1].
        weight: `(B, K, T, N)`, what that deserves: about 1, or 0 for no opinion.
    """

    saliency: Tensor
    weight: Tensor
