"""How much an image changes from pixel to pixel."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.grids import neighbours
from .stage import Stage


def steps(image: Tensor, backward: bool = False) -> Tensor:
    """Return `(B, 2, H, W)`: the L1 difference to the pixel on the right and below, or on the left and above."""
    before, after = (1, 0) if backward else (0, 1)
    across = F.pad(image.diff(dim=3).abs().sum(1, keepdim=True), [before, after])
    down = F.pad(image.diff(dim=2).abs().sum(1, keepdim=True), [0, 0, before, after])
    return torch.cat([across, down], 1)


def gradient_norm(image: Tensor) -> Tensor:
    """Return `(B, 1, H, W)`: the length of the central-difference gradient over all channels."""
    left, right, up, down = neighbours(image)
    return ((right - left).square() + (down - up).square()).sum(1, keepdim=True).add(1e-10).sqrt() / 2


class Contours(Stage):
    """Contour strength in [0, 1) of `(B, C, H, W)` images, as `(B, 1, H, W)`. A gradient of `half` gives 0.5."""

    def __init__(self, half: float = 0.1) -> None:
        super().__init__()
        self.half_strength = half

    def forward(self, image: Tensor) -> Tensor:
        gradient = gradient_norm(image)
        return gradient / (gradient + self.half_strength)
