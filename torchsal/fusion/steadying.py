"""From the network's log-odds to the final maps."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import resize, warp
from ..runtime.chunks import Chunk, Chunked
from ..vision.frame_pairs import adjacent_frames
from ..vision.scene import Scene
from ..vision.tensors import flat_index


class Decision(NamedTuple):
    """The `maps`, `(B, T, H, W)` in (0, 1), and the `(B, T)` `confidence`: the expected overlap of mask and truth."""

    maps: Tensor
    confidence: Tensor


def soft_clip_logits(logits: Tensor, most: float = 12.0) -> Tensor:
    """Bend log-odds to within `most`, so that no probability rounds to 0 or 1 and every pixel passes a gradient."""
    return logits.square().mul_(most**-2).add_(1).pow_(-0.5).mul_(logits)


class TemporalSmoothing(Chunked):
    """Turn log-odds into maps that hold steady over time.

    A frame's log-odds are lowered if the network rates its mask low, or those of both its neighbours: that is more
    likely a false alarm than an object.

    Each map is then mixed with those of its partner frames, along the flow.
    """

    LEAST_RATING = -0.5  # The rating, as log-odds, below which a frame's mask is doubted.
    STEEPNESS = 8.0  # A frame's log-odds fall by this much for each unit by which its rating is too low.
    PARTNERS_SHARE = 0.4  # The weight of both partners. Under one half, wrong flow cannot flip a sure pixel.

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        probabilities = soft_clip_logits(chunk.rows["logits"]).sigmoid_()
        flow = resize(chunk.rows["flow"].flatten(0, 1) * 2, probabilities.shape[1], probabilities.shape[2])
        others = warp(chunk.whole["logits"][chunk.rows["partners"].flatten(), None], flow)[:, 0]
        others = others.sigmoid().unflatten(0, [-1, 2])
        maps = probabilities.mul(1 - self.PARTNERS_SHARE).add_(others.sum(1), alpha=self.PARTNERS_SHARE / 2)
        return {"maps": maps, "area": torch.linalg.vector_norm(probabilities, dim=[1, 2]).square()}

    def forward(self, scene: Scene, logits: Tensor, rating: Tensor) -> Decision:
        """Take `(B, T, H, W)` log-odds and their `(B, T)` rating."""
        lasting = torch.minimum(rating, rating[:, adjacent_frames(logits)[0]].amax(2))
        doubt = F.softplus(self.LEAST_RATING - lasting, 6.0) * self.STEEPNESS
        logits = logits - doubt[..., None, None]
        rows = {"logits": logits, "flow": scene.flow, "partners": flat_index(scene.partners, logits.shape[1])}
        output = self.over_clips(rows, {"logits": logits.flatten(0, 1)}, [], logits.shape[2] * logits.shape[3])
        return Decision(output["maps"], rating.sigmoid() * output["area"] / (output["area"] + 1))
