"""Superpixels as a stage, and moving values between pixels and superpixels."""

from torch import Tensor

from ..ops import Superpixels, domain_transform, region_means, resize, slic
from ..runtime.chunks import Chunk, Chunked
from ..runtime.stage import Stage


def paint(values: Tensor, labels: Tensor) -> Tensor:
    """Return a `(..., H, W)` map in which each pixel has the one of `(..., N)` values that its label indexes."""
    return values.gather(-1, labels.flatten(-2).long()).view(labels.shape)


class SLIC(Stage):
    """`torchsal.ops.slic`, which describes the arguments, on frames that `domain_transform` has denoised.

    Example:
        >>> SLIC(count=12)(torch.rand(2, 3, 48, 64)).centres.shape
        torch.Size([2, 12, 2])
    """

    def __init__(
        self, count: int = 600, compactness: float = 0.1, iterations: int = 5, connected: bool = False
    ) -> None:
        super().__init__()
        self.count, self.compactness, self.iterations = count, compactness, iterations
        self.connected = connected

    def forward(self, frames: Tensor) -> Superpixels:
        return slic(domain_transform(frames.detach()), self.count, self.compactness, self.iterations, self.connected)


class MapPooling(Chunked):
    """Average `(B, T, C, h, w)` maps of any size over the superpixels of `(B, T, H, W)` labels, as `(B, T, N, C)`."""

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        labels = chunk.rows["labels"]
        maps = resize(chunk.rows["maps"], labels.shape[1], labels.shape[2])
        return {"means": region_means(maps, labels, chunk.sizes[0])}

    def forward(self, maps: Tensor, labels: Tensor, regions: int) -> Tensor:
        pixels = labels.shape[2] * labels.shape[3] * (maps.shape[2] // 16 + 1)  # 16 channels cost as much as a frame.
        return self.over_clips({"maps": maps, "labels": labels}, {}, [regions], pixels)["means"]
