"""A target's ring: the superpixels that a pattern's constraints may be matched to."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.distances import Distances
from ..ops.warp import Sample
from ..vision.batched import fill, take
from ..vision.stage import Stage
from .gradient import inner_range, strongest_points
from .scene import Scene
from .shape import Shape


class Rings(NamedTuple):
    """`members`, `(T, N, R)` int32 padded with -1, and the `gates` `exp(-G)` of Eq. 4."""

    members: Tensor
    gates: Tensor


class RangeRings(Stage):
    """Eq. 5: the `size` nearest superpixels within `1.1 kappa`, held between theta and half the shape prior.

    Args:
        size: the most members of a ring.
        theta: in superpixel widths.
        reach: the `l` of Eq. A2.
    """

    def __init__(self, size: int = 32, theta: float = 2.0, reach: float = 0.2) -> None:
        super().__init__()
        self.size, self.theta, self.reach, self.distances = size, theta, reach, Distances()
        self.sample = Sample()

    def gates(self, contours: Tensor, centres: Tensor, members: Tensor) -> Tensor:
        """Return `exp(-G)`, with G the strongest contour near the line from each target to each member."""
        along = torch.linspace(0.125, 0.875, 4, dtype=centres.dtype, device=centres.device)[:, None]
        places = torch.lerp(centres[:, :, None, None], take(centres, members)[:, :, :, None], along)
        places = places.flatten(2, 3).permute(0, 3, 1, 2) * min(contours.shape[1], contours.shape[2]) - 0.5
        strongest = self.sample(F.max_pool2d(contours[:, None], 3, 1, 1), places)[:, 0].unflatten(2, [-1, 4]).amax(3)
        return torch.exp(-strongest)

    def forward(self, scene: Scene, shape: Shape, chunk: int) -> Rings:
        height, width, regions = scene.labels.shape[1], scene.labels.shape[2], scene.areas.shape[1]
        theta = self.theta * (max(height, width) / min(height, width) / regions) ** 0.5
        itself = torch.eye(regions, dtype=torch.bool, device=scene.areas.device)
        whole: list[Tensor] = []
        for start in range(0, scene.areas.shape[0], chunk):
            end = start + chunk
            centres = scene.centres[start:end]
            points = strongest_points(scene.gradient[start:end])
            kappa = inner_range(self.distances(centres, points.places), points, self.reach)
            radius = torch.minimum(1.1 * kappa, shape.radius[start:end, None] / 2).clamp(min=theta)
            apart = self.distances(centres, centres).masked_fill(
                itself | (scene.areas[start:end, None] == 0), float("inf")
            )
            apart, members = apart.topk(min(self.size, regions), 2, largest=False)
            gates = self.gates(scene.contours[start:end], centres, members)
            members = members.masked_fill(apart > radius[:, :, None], -1).int()
            whole = fill(whole, [members, gates], start, scene.areas.shape[0])
        return Rings(whole[0], whole[1])


class TouchingRings(Stage):
    """The superpixels that touch the target, with every gate open."""

    def forward(self, scene: Scene, shape: Shape, chunk: int) -> Rings:
        return Rings(scene.neighbours.masked_fill(scene.contact == 0, -1).int(), torch.ones_like(scene.contact))
