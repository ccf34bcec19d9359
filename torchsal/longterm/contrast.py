"""The paper's low-level saliency."""

import torch
from torch import Tensor

from ..ops.distances import Distances
from ..vision.batched import stretch
from ..vision.stage import Stage
from .evidence import Evidence
from .gradient import Points, inner_range, strongest_points
from .scene import Scene


class ContrastSaliency(Stage):
    """Eq. A1 to A5: motion contrast times colour contrast, over a range that starts beyond the object.

    Args:
        reach: the `l` of Eq. A2, as a fraction of the short side. The range has no outer bound, which would
            draw a halo around the object.
    """

    def __init__(self, reach: float = 0.2) -> None:
        super().__init__()
        self.reach, self.distances = reach, Distances()

    def contrast(self, centres: Tensor, areas: Tensor, motion: Tensor, colours: Tensor, points: Points) -> Tensor:
        apart, inner = (
            self.distances(centres, centres),
            inner_range(self.distances(centres, points.places), points, self.reach)[:, :, None],
        )
        nearness = ((apart >= inner) & (areas[:, None] > 0)) / apart
        motion = motion - motion.mean(1, keepdim=True)
        moving = (nearness * (self.distances(motion, motion) - 0.01)).sum(2).clamp(min=0)
        return moving * (nearness * self.distances(colours, colours)).sum(2) * (areas > 0)

    def forward(self, scene: Scene, features: Tensor, chunk: int = 4) -> Evidence:
        parts: list[Tensor] = []
        for start in range(0, scene.areas.shape[0], chunk):
            end = start + chunk
            motion, points = scene.motion[start:end, :, 0], strongest_points(scene.gradient[start:end])
            colours = scene.colours[start:end, :, :3]
            parts.append(self.contrast(scene.centres[start:end], scene.areas[start:end], motion, colours, points))
        saliency = stretch(torch.cat(parts), 1e-6) * scene.clarity[:, None]
        return Evidence(saliency, scene.clarity[:, None].expand_as(saliency))
