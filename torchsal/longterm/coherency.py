"""Low-rank analysis: which frames show an object that looks as it does in the rest of the clip."""

import torch
from torch import Tensor

from ..cues.features import fold_channels
from ..ops import factored_pca
from ..runtime.chunks import Chunk, Chunked
from ..vision.blocks import split_into_blocks
from ..vision.scene import Scene


def soft_histograms(values: Tensor, weights: Tensor, levels: int, width: float) -> Tensor:
    """Return the `(B, levels ** 3)` histograms of `(B, N, 3)` values in [0, 1], blurred by `width` bins.

    Unlike `colour_histograms`, this passes a gradient to the colours. It suits superpixels, and is too slow for pixels.
    """
    centres = (torch.arange(levels, dtype=values.dtype, device=values.device) + 0.5) / levels
    logits = -0.5 * ((values[..., None] - centres) * (levels / width)).square()
    first, second, third = logits.clamp(min=-20.0).softmax(3).unbind(2)  # The clamp avoids denormals, which are slow.
    return ((first[..., None] * second[:, :, None]).flatten(2).mT @ (third * weights[..., None])).flatten(1)


class LowRankCoherency(Chunked):
    """Eq. 3: the sparse part's share of each frame's L1 norm, in the matrix of the object's colour histograms.

    Args:
        bins: along each colour.
        width: of the Gaussian that blurs a histogram, in bins.
        span: the most frames in one matrix, which keeps the cost linear in the clip's length.
        learned: count three sums of the features in place of the colours.
    """

    UNLABELLED = 1e-4  # The weight of background. A frame without labels then stands out, as zeros would not.
    RANK = 16  # The highest rank of the low-rank part.
    ITERATIONS = 8  # The rounds of robust PCA. They are enough to rank the frames.
    GROWTH = 2.4  # The factor on robust PCA's penalty in each round. It converges within `ITERATIONS`.

    def __init__(self, bins: int = 10, width: float = 1.0, span: int = 128, learned: bool = False) -> None:
        super().__init__()
        self.bins, self.width, self.span, self.learned = bins, width, span, learned

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        return {"histograms": soft_histograms(chunk.rows["values"], chunk.rows["weights"], self.bins, self.width)}

    def forward(self, scene: Scene, features: Tensor, labels: Tensor) -> Tensor:
        """Take `(B, T, N, F)` features and `(B, T, N)` labels. Returns `(B, T)`."""
        values = scene.regions.colours[..., :3]
        if self.learned:
            values = fold_channels(features, 3)
            spread = (values.var([1, 2], keepdim=True) + 1e-6).sqrt()
            values = torch.sigmoid((values - values.mean([1, 2], keepdim=True)) / spread)
        weights = (labels + self.UNLABELLED) * scene.regions.areas
        rows = {"values": values, "weights": weights / weights.sum(2, keepdim=True)}
        histograms = self.over_clips(rows, {}, [])["histograms"]
        columns = (histograms + 1e-8).sqrt()  # Otherwise the few full bins cost less as sparse than as low-rank.
        spans = split_into_blocks(labels.shape[1], self.span, columns.device)
        sparse = factored_pca(columns[:, spans.members].mT, self.RANK, self.ITERATIONS, self.GROWTH).sparse
        return sparse.abs().sum(2).flatten(1)[:, spans.positions] / columns.sum(2)
