"""From the network's log-odds to the final maps."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import resize, warp
from ..runtime.chunks import Chunk, Chunked
from ..vision.batched import as_rows
from ..vision.frame_pairs import adjacent_frames
from ..vision.scene import Scene


class Decision(NamedTuple):
    """The `maps`, `(B, T, H, W)` in (0, 1), and the `(B, T)` `confidence`: the expected overlap of mask and truth."""

    maps: Tensor
    confidence: Tensor


def bounded(logits: Tensor, most: float = 12.0) -> Tensor:
    """Bend log-odds to within `most`, so that no probability rounds to 0 or 1 and every pixel passes a gradient."""
    return logits.square().mul_(most**-2).add_(1).pow_(-0.5).mul_(logits)


class TemporalSmoothing(Chunked):
    """Turn log-odds into maps that hold steady over time.

    A frame's log-odds are lowered if the network rates its mask low, or those of both its neighbours: that is more
    likely a false alarm than an object. Each map is then mixed with those of its partner frames, along the flow.
    """

    LEAST_RATING = -0.5  # As log-odds,
    BESIDE_THE_BEST = 0.14  # plus this share of the clip's best. Where objects show clearly, a poor mark is none.
    STEEPNESS = 8.0  # A frame's log-odds fall by this much for each unit below that.
    PARTNERS_SHARE = 0.4  # It is under one half, so a sure pixel stays as it is where the flow is wrong.

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        rows, whole, partners = chunk.rows, chunk.whole, chunk.rows["partners"].flatten()
        own = bounded(rows["logits"] - rows["doubt"][:, None, None]).sigmoid_()
        flow = rows["flow"].flatten(0, 1)
        others = warp(whole["logits"][partners, None], resize(flow * 2, own.shape[1], own.shape[2]))[:, 0]
        others = others.sub_(whole["doubt"][partners, None, None]).sigmoid_().unflatten(0, [-1, 2])
        maps = own.mul(1 - self.PARTNERS_SHARE).add_(others.sum(1), alpha=self.PARTNERS_SHARE / 2)
        return {"maps": maps, "area": torch.linalg.vector_norm(own, dim=[1, 2]).square()}

    def forward(self, scene: Scene, logits: Tensor, rating: Tensor) -> Decision:
        """Take `(B, T, H, W)` log-odds and their `(B, T)` rating."""
        lasting = torch.minimum(rating, rating[:, adjacent_frames(logits)[0]].amax(2))
        least = self.LEAST_RATING + self.BESIDE_THE_BEST * lasting.amax(1, keepdim=True).clamp(min=0)
        doubt = F.softplus(least - lasting, 6.0) * self.STEEPNESS
        given = {"logits": logits, "doubt": doubt, "flow": scene.flow}
        given["partners"] = as_rows(scene.partners, logits.shape[1])
        whole = {"logits": logits.flatten(0, 1), "doubt": doubt.flatten()}
        found = self.over_clips(given, whole, [], logits.shape[2] * logits.shape[3])
        return Decision(found["maps"], rating.sigmoid() * found["area"] / (found["area"] + 1))
