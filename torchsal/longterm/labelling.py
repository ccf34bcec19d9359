"""From saliency to labels: 1 for the object and 0 for the background."""

import math

import torch
from torch import Tensor

from ..vision.stage import Stage, weight


class AdaptiveLabelling(Stage):
    """Alg. 1: threshold at twice the mean, moved until the labelled area is within `slack` of the shape prior's.

    Args:
        slack: as a fraction of the frame.
        temperature: 0 gives hard labels, which pass no gradient; above 0 they are a sigmoid of that width.
    """

    def __init__(self, slack: float = 0.1, temperature: float = 0.0) -> None:
        super().__init__()
        self.slack, self.temperature = slack, temperature

    def forward(self, saliency: Tensor, areas: Tensor, radius: Tensor, aspect: float) -> Tensor:
        """Take `(B, N)` saliency and areas, the `(B,)` prior and the frame's long side over its short side."""
        prior = (math.pi / aspect * radius.square())[:, None]
        ranked, order = saliency.sort(dim=1, descending=True, stable=True)
        covered, last = areas.gather(1, order).cumsum(1), saliency.shape[1] - 1
        highest = ranked.gather(1, ((covered < prior - self.slack).sum(1, keepdim=True) + 1).clamp(max=last))
        lowest = ranked.gather(1, (covered <= prior + self.slack).sum(1, keepdim=True).clamp(max=last))
        start = 2 * (saliency * areas).sum(1, keepdim=True)
        above = saliency - torch.maximum(torch.minimum(start, highest), lowest).clamp(min=0.05)
        return torch.sigmoid(above / self.temperature) if self.temperature > 0 else (above > 0).to(saliency.dtype)


class SoftLabelling(Stage):
    """A sigmoid of width `temperature` at `level`, for saliency that is already scaled to its peak."""

    def __init__(self, level: float = 0.5, temperature: float = 0.1) -> None:
        super().__init__()
        self.level, self.temperature = weight(level), temperature

    def forward(self, saliency: Tensor, areas: Tensor, radius: Tensor, aspect: float) -> Tensor:
        return torch.sigmoid((saliency - self.level) / self.temperature)
