"""From superpixels back to pixels."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.grids import warp
from ..vision.output import s_curve
from ..vision.smoothing import DomainTransform
from ..vision.stage import Stage, weight
from ..vision.superpixels import labels_at, paint
from .scene import Scene


class Painting(Stage):
    """Paint superpixel saliency, smooth it over time and along edges, and raise its contrast.

    Superpixels cut each frame differently, so averaging with the partner frames recovers finer outlines.

    Args:
        level: the saliency that becomes one half, and so the mask's edge.
        width: of the contrast curve.
    """

    def __init__(self, level: float = 0.4, width: float = 0.1) -> None:
        super().__init__()
        self.level, self.width = weight(level), width
        self.smoothing = DomainTransform(0.03, 0.6)

    def forward(self, saliency: Tensor, scene: Scene, frames: Tensor, chunk: int = 4) -> Tensor:
        """Return `(T, H, W)` maps at the size of `frames`, for `(T, N)` saliency."""
        small = paint(saliency, labels_at(scene.labels, scene.flow.shape[3], scene.flow.shape[4]))[:, None]
        maps: list[Tensor] = []
        for start in range(0, saliency.shape[0], chunk):
            end = start + chunk
            own = paint(saliency[start:end], scene.labels[start:end])[:, None]
            others = warp(small[scene.partners[start:end].flatten()], scene.flow[start:end].flatten(0, 1))
            others = F.interpolate(others.unflatten(0, [-1, 2]).mean(1), own.shape[2:], mode="bilinear")
            smooth = self.smoothing(torch.lerp(own, others, 0.6), frames[start:end])
            maps.append(s_curve(smooth[:, 0], self.level, self.width))
        return torch.cat(maps)
