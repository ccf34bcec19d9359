"""From saliency to labels: 1 for the object and 0 for the background."""

import torch
from torch import Tensor

from ..runtime.stage import Stage, weight


class SoftLabelling(Stage):
    """A sigmoid of width `temperature` at `level`, for saliency that is already scaled to its peak."""

    def __init__(self, level: float = 0.5, temperature: float = 0.1) -> None:
        super().__init__()
        self.level, self.temperature = weight(level), temperature

    def forward(self, saliency: Tensor, areas: Tensor, expected: Tensor) -> Tensor:
        return torch.sigmoid((saliency - self.level) / self.temperature)
