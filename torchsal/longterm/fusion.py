"""Fusing the transferred and the low-level saliency, by how far a frame is trusted."""

import torch
from torch import Tensor

from ..vision.batched import quantile, stretch
from ..vision.stage import Stage, weight


class Fusion(Stage):
    """Eq. 7 to 9: the larger a frame's sparse norm, the more it leans on the transferred map.

    Args:
        eta1: the transferred map's share in the most trusted frame. It rises to 1 in the least trusted.
        eta2: what the product in Eq. 7 leaves of a superpixel to which nothing is transferred.
    """

    def __init__(self, eta1: float = 0.7, eta2: float = 0.7) -> None:
        super().__init__()
        self.eta1, self.eta2 = weight(eta1), weight(eta2)

    def blend(self, sparse: Tensor) -> Tensor:
        """Return each frame's eta 1 and eta 2, as `(T, 2)`, for the `(T,)` sparse norms."""
        eta1 = (1 - self.eta1) * stretch(sparse, 0.1) + self.eta1
        eta2 = torch.where(sparse > 2 * sparse.mean() + 1e-3, 0.7 * self.eta2, self.eta2)
        return torch.stack([eta1, eta2], 1)

    def forward(self, low_level: Tensor, transferred: Tensor, blend: Tensor) -> Tensor:
        """Take `(B, N)` maps and those frames' `(B, 2)` rows of `blend`."""
        eta1, eta2 = blend.split(1, 1)
        mixed = stretch(torch.lerp(low_level, transferred, eta1), 0.5)
        return mixed * ((1 - eta2) * stretch(transferred, 0.5) + eta2)


class MedianFusion(Fusion):
    """Judges a frame against the median frame. Eq. 8's min-max scaling distrusts some frame wholly in every clip."""

    def __init__(self, eta1: float = 0.3, eta2: float = 0.9) -> None:
        super().__init__(eta1, eta2)

    def blend(self, sparse: Tensor) -> Tensor:
        odds = ((sparse + 1e-2) / (quantile(sparse, 0.5) + 1e-2)) ** 3
        eta1 = self.eta1 + (1 - self.eta1) * (0.8 * odds / (2 + odds))
        return torch.stack([eta1, self.eta2.expand_as(eta1)], 1)
