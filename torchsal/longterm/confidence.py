"""How far to believe a frame's mask."""

from torch import Tensor

from ..ops import resize
from ..vision.batched import object_rows
from ..vision.chunks import Chunk, Chunked
from ..vision.scene import Scene
from ..vision.superpixels import paint


class Confidence(Chunked):
    """A map is right more often if it is crisp, and if the superpixels' saliency under it was high before painting."""

    LEAST_AREA = 1.0  # In pixels of the flow's grid. A map with less in it is empty.

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        labels = chunk.rows["labels"]
        maps = resize(chunk.rows["maps"], labels.shape[1], labels.shape[2])[:, 0]
        backed = (1 + paint(chunk.rows["saliency"], labels)) / 2
        return {"confidence": (maps.square() * backed).sum([1, 2]) / (maps.sum([1, 2]) + self.LEAST_AREA)}

    def forward(self, maps: Tensor, scene: Scene, saliency: Tensor) -> Tensor:
        """Return `(B, K, T)` in [0, 1], for `(B, K, T, H, W)` maps and their `(B, K, T, N)` saliency."""
        labels = object_rows(scene.coarse, maps.shape[1])
        rows = {"maps": maps.flatten(0, 2)[:, None], "saliency": saliency.flatten(0, 2), "labels": labels}
        return self.in_chunks(Chunk(rows, {}, []), maps.shape[0])["confidence"].view(maps.shape[:3])
