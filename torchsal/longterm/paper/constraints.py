"""The paper's choice of a pattern's constraints."""

import math

import torch
from torch import Tensor

from ...ops import distances
from ...runtime.stage import Stage
from ...vision.scene import Scene
from ...vision.tensors import batch_index, smooth_norm
from ..patterns import Visit
from .gradient import strongest_points


class SectorConstraints(Stage):
    """Alg. 2: look past the moving contour in six directions, and keep the nearest three background superpixels.

    Args:
        count: constraints for each pattern. There are twice as many directions.
        reach: how far to look for the contour, and past it, in shape priors.
        opening: half a sector's angle, in degrees.
    """

    def __init__(self, count: int = 3, reach: float = 1.2, opening: float = 35.0) -> None:
        super().__init__()
        self.count, self.reach, self.opening = count, reach, opening

    def nearest_contours(self, origins: Tensor, outline: Tensor) -> tuple[Tensor, Tensor]:
        """Return the distance from `(V, P, 2)` origins to the nearest `outline` point in each sector, and the ray."""
        directions, rays = 2 * self.count, outline[:, None] - origins[:, :, None]
        sector = ((torch.atan2(rays[..., 1], rays[..., 0]) / math.tau + 0.5) * directions).long() % directions
        elsewhere = sector[:, :, None] != torch.arange(directions, device=origins.device)[:, None]
        reach, nearest = smooth_norm(rays)[:, :, None].masked_fill(elsewhere, float("inf")).min(3)
        return reach, rays.gather(2, nearest[..., None].expand(-1, -1, -1, 2))

    def forward(self, scene: Scene, visit: Visit, chosen: Tensor, labels: Tensor) -> Tensor:
        """Return the `(V, P, count)` constraints of the superpixels `chosen`, `(V, P)`."""
        places, limit = scene.regions.centres.flatten(0, 1)[visit.frames], self.reach * visit.radius[:, None, None]
        frames, flow = [field.detach().flatten(0, 1)[visit.frames] for field in [scene.frames, scene.flow]]
        origins = batch_index(places, chosen)
        reach, ray = self.nearest_contours(origins, strongest_points(frames, flow).places)
        exits, heading = (origins[:, :, None] + ray).flatten(1, 2), (ray / smooth_norm(ray)[..., None]).flatten(1, 2)

        background = ((labels < 0.5) & (visit.areas > 0))[:, None]
        beyond = distances(exits, places)
        ahead = heading @ places.mT - (heading * exits).sum(2, keepdim=True)
        inside = background & (beyond <= limit) & (ahead >= math.cos(math.radians(self.opening)) * beyond)
        gap, candidates = beyond.masked_fill(~inside, float("inf")).unflatten(1, [-1, 2 * self.count]).min(3)
        candidates = torch.where(gap.isfinite() & (reach <= limit), candidates, chosen[..., None])

        # Where the sectors give too few, the nearest other background superpixels make up the number.
        no_candidate, no_background, itself = 1e2, 1e3, 1e4  # Each outranks any distance, and the one before.
        apart = distances(origins, places)
        rank = (apart + no_candidate + no_background * ~background).scatter(2, candidates, apart.gather(2, candidates))
        return rank.scatter(2, chosen[..., None], itself).topk(min(self.count, rank.shape[2]), 2, largest=False)[1]
