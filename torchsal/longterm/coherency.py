"""Low-rank analysis: which frames show an object that looks as it does in the rest of the clip."""

import torch
from torch import Tensor

from ..ops.rpca import RobustPCA
from ..vision.stage import Stage
from .batches import frame_batches


def histograms(values: Tensor, weights: Tensor, bins: int, width: float) -> Tensor:
    """Return the `(T, bins ** 3)` histograms of `(T, N, 3)` values in [0, 1], blurred by `width` bins."""
    middles = (torch.arange(bins, dtype=values.dtype, device=values.device) + 0.5) / bins
    closeness = -0.5 * ((values[..., None] - middles) * (bins / width)).square()
    first, second, third = closeness.clamp(min=-20.0).softmax(3).unbind(2)
    return ((first[..., None] * second[:, :, None]).flatten(2).mT @ (third * weights[..., None])).flatten(1)


class LowRankCoherency(Stage):
    """Eq. 3: the L1 norm of each frame's sparse part, in the matrix of the labelled object's colour histograms.

    Args:
        bins: along each colour.
        width: of the Gaussian that blurs a histogram, in bins.
        span: the most frames in one matrix, which keeps the cost linear in the clip's length.
    """

    def __init__(self, bins: int = 10, width: float = 0.7, span: int = 128) -> None:
        super().__init__()
        self.bins, self.width, self.span = bins, width, span
        self.rpca = RobustPCA(tolerance=1e-2, max_iterations=20)

    def forward(self, values: Tensor, labels: Tensor, areas: Tensor) -> Tensor:
        """Take `(T, N, 3)` values and `(T, N)` labels and areas. Returns `(T,)`."""
        # Where nothing is labelled, the whole frame's colours stand out as they should; a zero column would not.
        weights = (labels + 1e-4) * areas
        columns = histograms(values, weights / weights.sum(1, keepdim=True), self.bins, self.width)
        spans = frame_batches(columns.shape[0], self.span, columns.device)
        return self.rpca(columns[spans.members].mT).sparse.abs().sum(1).flatten()[spans.slots]
