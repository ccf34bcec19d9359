"""The paper's labelling."""

import torch
from torch import Tensor

from ...ops.exact import running_sum
from ...runtime.stage import Stage


class AdaptiveLabelling(Stage):
    """Alg. 1: threshold at twice the mean, moved until the labelled area is within `slack` of the shape prior's.

    Args:
        slack: as a fraction of the frame.
        temperature: 0 gives hard labels, which pass no gradient; above 0 they are a sigmoid of that width.
    """

    LOWEST = 0.05  # The threshold stays above this, so that a dark frame gets no label.

    def __init__(self, slack: float = 0.1, temperature: float = 0.0) -> None:
        super().__init__()
        self.slack, self.temperature = slack, temperature

    def forward(self, saliency: Tensor, areas: Tensor, expected: Tensor) -> Tensor:
        """Take `(V, N)` saliency and areas, and the `(V,)` area of the shape prior."""
        prior = expected[:, None]
        ranked, order = saliency.sort(dim=1, descending=True, stable=True)
        covered, last = running_sum(areas.gather(1, order), 1), saliency.shape[1] - 1
        highest = ranked.gather(1, ((covered < prior - self.slack).sum(1, keepdim=True) + 1).clamp(max=last))
        lowest = ranked.gather(1, (covered <= prior + self.slack).sum(1, keepdim=True).clamp(max=last))
        start = 2 * (saliency * areas).sum(1, keepdim=True)
        above = saliency - torch.maximum(torch.minimum(start, highest), lowest).clamp(min=self.LOWEST)
        return torch.sigmoid(above / self.temperature) if self.temperature > 0 else (above > 0).to(saliency.dtype)
