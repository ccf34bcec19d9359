"""Low-rank analysis: which frames show an object that looks as it does in the rest of the clip."""

import torch
from torch import Tensor

from ..ops.rpca import RobustPCA
from ..vision.batched import fill
from ..vision.stage import Stage
from .batches import frame_batches
from .features import fold
from .scene import Scene


def histograms(values: Tensor, weights: Tensor, bins: int, width: float) -> Tensor:
    """Return the `(T, bins ** 3)` histograms of `(T, N, 3)` values in [0, 1], blurred by `width` bins."""
    middles = (torch.arange(bins, dtype=values.dtype, device=values.device) + 0.5) / bins
    closeness = -0.5 * ((values[..., None] - middles) * (bins / width)).square()
    first, second, third = closeness.clamp(min=-20.0).softmax(3).unbind(2)
    return ((first[..., None] * second[:, :, None]).flatten(2).mT @ (third * weights[..., None])).flatten(1)


class LowRankCoherency(Stage):
    """Eq. 3: the sparse part's share of each frame's L1 norm, in the matrix of the object's colour histograms.

    Args:
        bins: along each colour.
        width: of the Gaussian that blurs a histogram, in bins.
        span: the most frames in one matrix, which keeps the cost linear in the clip's length.
        learned: count three sums of the features in place of the colours.
    """

    def __init__(self, bins: int = 10, width: float = 1.0, span: int = 128, learned: bool = False) -> None:
        super().__init__()
        self.bins, self.width, self.span, self.learned = bins, width, span, learned
        # Ten iterations are enough to rank the frames, and cheap enough to take the GPU's way on every device.
        self.rpca = RobustPCA(max_iterations=10, growth=2.0, lapack=False)

    def forward(self, scene: Scene, features: Tensor, labels: Tensor, chunk: int = 4) -> Tensor:
        """Take `(T, N, F)` features and `(T, N)` labels. Returns `(T,)`."""
        values = scene.colours[..., :3]
        if self.learned:
            values = fold(features, 3)
            values = torch.sigmoid((values - values.mean([0, 1])) / (values.var([0, 1]) + 1e-6).sqrt())
        # Where nothing is labelled, the whole frame's colours stand out as they should; a zero column would not.
        weights = (labels + 1e-4) * scene.areas
        weights = weights / weights.sum(1, keepdim=True)
        counted: list[Tensor] = []
        for start in range(0, labels.shape[0], chunk):
            some = histograms(values[start : start + chunk], weights[start : start + chunk], self.bins, self.width)
            counted = fill(counted, [some], start, labels.shape[0])
        columns = (counted[0] + 1e-8).sqrt()  # Otherwise the few full bins cost less as sparse than as low-rank.
        spans = frame_batches(columns.shape[0], self.span, columns.device)
        return self.rpca(columns[spans.members].mT).sparse.abs().sum(1).flatten()[spans.slots] / columns.sum(1)
