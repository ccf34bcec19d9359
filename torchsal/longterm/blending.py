"""Blending the transferred and the low-level saliency, by how far a frame is trusted."""

import torch
from torch import Tensor

from ..runtime.stage import Stage, weight
from ..vision.tensors import median, min_max_scale


class Blending(Stage):
    """Eq. 7: the larger a frame's sparse norm, the more it leans on the transferred map. A subclass says by how much.

    Args:
        eta1: the transferred map's share in the most trusted frame.
        eta2: what the product in Eq. 7 leaves of a superpixel to which nothing is transferred.
    """

    WEAK = 0.5  # A map whose range is below this is not raised to 1, so that noise stays dark.

    def __init__(self, eta1: float, eta2: float) -> None:
        super().__init__()
        self.eta1, self.eta2 = weight(eta1), weight(eta2)

    def blend(self, sparse: Tensor) -> Tensor:
        """Return each frame's eta 1 and eta 2, as `(..., T, 2)`, for the `(..., T)` sparse norms."""
        raise NotImplementedError

    def forward(self, low_level: Tensor, transferred: Tensor, blend: Tensor) -> Tensor:
        """Take `(V, N)` maps and those frames' `(V, 2)` rows of `blend`."""
        eta1, eta2 = blend.split(1, 1)
        mixed = min_max_scale(torch.lerp(low_level, transferred, eta1), self.WEAK)
        return mixed * ((1 - eta2) * min_max_scale(transferred, self.WEAK) + eta2)


class MedianBlending(Blending):
    """Judges a frame against the median frame, so that a clip in which all frames agree distrusts none."""

    SMALL_NORM = 1e-2  # Sparse norms below this are all alike.

    def __init__(self, eta1: float = 0.3, eta2: float = 0.9) -> None:
        super().__init__(eta1, eta2)

    def blend(self, sparse: Tensor) -> Tensor:
        odds = ((sparse + self.SMALL_NORM) / (median(sparse) + self.SMALL_NORM)).square()
        eta1 = self.eta1 + (1 - self.eta1) * odds / (3 + odds)  # The median frame goes a quarter of the way.
        return torch.stack([eta1, self.eta2.expand_as(eta1)], -1)


class MinMaxBlending(Blending):
    """Eq. 8 and 9: eta 1 rises to 1 from the most trusted frame to the least, and eta 2 drops in outlying frames."""

    LEAST_RANGE = 0.1  # Sparse norms that differ by less do not span the whole rise.
    OUTLYING = 2.0  # Eq. 9: a frame whose sparse norm is this many times the mean.
    LOWERED = 0.7  # Eq. 9: the factor on eta 2 in such an outlying frame.

    def __init__(self, eta1: float = 0.7, eta2: float = 0.7) -> None:
        super().__init__(eta1, eta2)

    def blend(self, sparse: Tensor) -> Tensor:
        eta1 = (1 - self.eta1) * min_max_scale(sparse, self.LEAST_RANGE) + self.eta1
        outlying = sparse > self.OUTLYING * sparse.mean(-1, keepdim=True) + 1e-3
        return torch.stack([eta1, torch.where(outlying, self.LOWERED * self.eta2, self.eta2)], -1)
