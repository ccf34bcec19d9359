"""From superpixels back to pixels."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.warp import Warp
from ..vision.batched import fill
from ..vision.output import s_curve
from ..vision.smoothing import DomainTransform
from ..vision.stage import Stage, weight
from ..vision.superpixels import paint
from .scene import Scene


def colour_odds(maps: Tensor, frames: Tensor, level: Tensor) -> Tensor:
    """Return how much more often each pixel's colour lies on the object in `(B, 1, H, W)` maps than just beside it."""
    red, green, blue = (frames.detach() * 16).long().clamp(0, 15).unbind(1)
    bins = blue.add(green, alpha=16).add(red, alpha=256)
    inside = torch.sigmoid((maps[:, :, ::2, ::2] - level) * 15)
    cell = max(min(inside.shape[2], inside.shape[3]) // 30, 1)
    near = F.interpolate(F.max_pool2d(F.avg_pool2d(inside, cell), 7, 1, 3), inside.shape[2:])
    votes = (torch.cat([inside, 1 - inside], 1) * near).flatten(2).double()
    votes = votes + 2.0**16 - 2.0**16  # Multiples of 2 ** -36 add up the same in any order.
    counts = votes.new_ones(maps.shape[0], 2, 4096).scatter_add(
        2, bins[:, None, ::2, ::2].flatten(2).expand_as(votes), votes
    )
    return (counts[:, 0] / counts[:, 1]).to(maps.dtype).gather(1, bins.flatten(1)).view(maps.shape)


class Painting(Stage):
    """Paint superpixel saliency, smooth it over time and along edges, and raise its contrast.

    Superpixels cut each frame differently, so averaging with the partner frames recovers finer outlines.

    Args:
        level: the saliency that becomes one half, and so the mask's edge.
        width: of the contrast curve.
        colour: the exponent of each pixel's `colour_odds`, which finds parts thinner than a superpixel. `None`
            leaves them out.
    """

    __constants__ = ("tinted",)

    def __init__(self, level: float = 0.4, width: float = 0.1, colour: float | None = 0.5) -> None:
        super().__init__()
        self.level, self.width = weight(level), width
        self.warp, self.smoothing = Warp(), DomainTransform(0.03, 0.6)
        self.tinted = colour is not None
        if colour is not None:
            self.colour = weight(colour)

    def forward(self, saliency: Tensor, scene: Scene, frames: Tensor, chunk: int = 4) -> Tensor:
        """Return `(T, H, W)` maps at the size of `frames`, for `(T, N)` saliency."""
        maps: list[Tensor] = []
        for start in range(0, saliency.shape[0], chunk):
            end = start + chunk
            own = paint(saliency[start:end], scene.labels[start:end])[:, None]
            pairs = scene.partners[start:end].flatten()
            others = paint(saliency[pairs], scene.coarse[pairs])[:, None]
            others = self.warp(others, scene.flow[start:end].flatten(0, 1))
            others = F.interpolate(others.unflatten(0, [-1, 2]).mean(1), own.shape[2:], mode="bilinear")
            mean = torch.lerp(own, others, 0.6)
            if self.tinted:
                raised = mean * torch.exp(self.colour * colour_odds(mean, frames[start:end], self.level).log())
                mean = raised / (raised + 1 - mean)
            smooth = self.smoothing(mean, frames[start:end])
            maps = fill(maps, [s_curve(smooth[:, 0], self.level, self.width)], start, saliency.shape[0])
        return maps[0]
