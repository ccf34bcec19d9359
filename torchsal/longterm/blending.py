"""Blending the transferred and the low-level saliency, by how far a frame's own map can be relied on."""

import torch
from torch import Tensor

from ..runtime.stage import Stage, weight
from ..vision.tensors import min_max_scale
from .trusted_diffusion import agreement


class Blending(Stage):
    """Eq. 7: a frame keeps its low-level map as far as that is crisp, and agrees with the transferred one.

    Args:
        eta1: the transferred map's least share.
        eta2: what the product in Eq. 7 leaves of a superpixel to which nothing is transferred.
    """

    WEAK = 0.8  # A map whose range is below this is not raised to 1, so that noise stays dark.
    RELIABLE = 0.575  # A map whose crispness times agreement is this keeps half its share.
    SOFTNESS = 0.04  # The width of the sigmoid there.

    def __init__(self, eta1: float = 0.02, eta2: float = 0.9) -> None:
        super().__init__()
        self.eta1, self.eta2 = weight(eta1), weight(eta2)

    def forward(self, low_level: Tensor, transferred: Tensor, areas: Tensor) -> Tensor:
        """Take two `(..., N)` maps, and the areas of their superpixels."""
        mass = low_level * areas
        crispness = (mass * low_level).sum(-1) / (mass.sum(-1) + 1e-5)
        reliability = crispness * agreement(low_level, transferred, areas)
        kept = torch.sigmoid((reliability - self.RELIABLE) / self.SOFTNESS) * (1 - self.eta1)
        transferred = min_max_scale(transferred, self.WEAK)
        mixed = min_max_scale(torch.lerp(transferred, low_level, kept[..., None]), self.WEAK)
        return torch.lerp(mixed * transferred, mixed, self.eta2)
