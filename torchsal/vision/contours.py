"""Contours without weights."""

from torch import Tensor

from ..ops.stencils import GradientNorm
from .stage import Stage


class Contours(Stage):
    """Contour strength in [0, 1) of `(B, C, H, W)` images, as `(B, 1, H, W)`. A gradient of `half` gives 0.5."""

    def __init__(self, half: float = 0.1) -> None:
        super().__init__()
        self.half_strength, self.gradient_norm = half, GradientNorm()

    def forward(self, image: Tensor) -> Tensor:
        gradient = self.gradient_norm(image)
        return gradient / (gradient + self.half_strength)
