"""Patterns: superpixels described together with three others around them."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..ops.distances import Distances
from ..vision.batched import length, take
from ..vision.stage import Stage, seeded_uniform
from .scene import Scene
from .shape import Shape


class Targets(NamedTuple):
    """What the learning needs of `B` frames.

    Attributes:
        features: `(B, N, F)` of any width.
        places: `(B, N, 2)` from the object's centre, in units of its radius.
        areas: `(B, N)` as fractions of the frame.
        rings: `(B, N, R)` int32, padded with -1.
        gates: `(B, N, R)`.
    """

    features: Tensor
    places: Tensor
    areas: Tensor
    rings: Tensor
    gates: Tensor


class Patterns(NamedTuple):
    """`P` patterns for each of `B` frames or models.

    Attributes:
        features: `(B, P, 1 + V, F)`, the superpixel's own and then its constraints'.
        places: `(B, P, 2)` as in `Targets`.
        saliency: `(B, P)` what each votes for.
        weight: `(B, P)` how loud its vote is; 0 for padding.
    """

    features: Tensor
    places: Tensor
    saliency: Tensor
    weight: Tensor


def pick(patterns: Patterns, index: Tensor) -> Patterns:
    """Return the patterns at `index`, `(B, K)`."""
    a, b, c, d = patterns
    rows = torch.arange(index.shape[0], device=index.device)[:, None]
    return Patterns(a[rows, index], b[rows, index], c[rows, index], d[rows, index])


def combine(groups: list[Patterns], dim: int = 1) -> Patterns:
    return Patterns(
        torch.cat([group.features for group in groups], dim),
        torch.cat([group.places for group in groups], dim),
        torch.cat([group.saliency for group in groups], dim),
        torch.cat([group.weight for group in groups], dim),
    )


class SectorConstraints(Stage):
    """Alg. 2: look past the moving contour in six directions, and keep the nearest three background superpixels.

    Args:
        count: constraints for each pattern. There are twice as many directions.
        reach: how far to look for the contour, and past it, in shape priors.
        opening: half a sector's angle, in degrees.
    """

    def __init__(self, count: int = 3, reach: float = 1.2, opening: float = 35.0) -> None:
        super().__init__()
        self.count, self.reach, self.opening, self.distances = count, reach, opening, Distances()

    def forward(self, scene: Scene, shape: Shape, frames: Tensor, chosen: Tensor, labels: Tensor) -> Tensor:
        """Return the `(B, P, count)` constraints of the superpixels `chosen`, `(B, P)`, in `frames`."""
        places, directions = scene.centres[frames], 2 * self.count
        limit = self.reach * shape.radius[frames].detach()[:, None, None]
        origins = take(places, chosen)
        rays = shape.outline[frames][:, None] - origins[:, :, None]
        sector = ((torch.atan2(rays[..., 1], rays[..., 0]) / math.tau + 0.5) * directions).long() % directions
        elsewhere = sector[:, :, None] != torch.arange(directions, device=chosen.device)[:, None]
        reach, nearest = length(rays)[:, :, None].masked_fill(elsewhere, float("inf")).min(3)
        ray = rays.gather(2, nearest[..., None].expand(-1, -1, -1, 2))
        exits, heading = (origins[:, :, None] + ray).flatten(1, 2), (ray / length(ray)[..., None]).flatten(1, 2)

        background = ((labels < 0.5) & (scene.areas[frames] > 0))[:, None]
        beyond = self.distances(exits, places)
        ahead = heading @ places.mT - (heading * exits).sum(2, keepdim=True)
        inside = background & (beyond <= limit) & (ahead >= math.cos(math.radians(self.opening)) * beyond)
        gap, candidates = beyond.masked_fill(~inside, float("inf")).unflatten(1, [-1, directions]).min(3)
        candidates = torch.where(gap.isfinite() & (reach <= limit), candidates, chosen[..., None])

        # Where the sectors give too few, the nearest other background superpixels make up the number.
        apart = self.distances(origins, places)
        rank = (apart + 1e2 + 1e3 * ~background).scatter(2, candidates, apart.gather(2, candidates))
        return rank.scatter(2, chosen[..., None], 1e4).topk(min(self.count, rank.shape[2]), 2, largest=False)[1]


class NeighbourConstraints(Stage):
    """The `count` neighbours with the longest shared borders, so that a true match in a ring can cost nothing."""

    def __init__(self, count: int = 3) -> None:
        super().__init__()
        self.count = count

    def forward(self, scene: Scene, shape: Shape, frames: Tensor, chosen: Tensor, labels: Tensor) -> Tensor:
        return scene.neighbours[:, :, : self.count][frames[:, None], chosen]


class PatternSampler(Stage):
    """Draw `count` patterns from each frame: about half from the object, and half from the background near it.

    Args:
        constraints: a module that picks each pattern's constraints.
        count: patterns for each frame.
        vote_labels: whether a pattern votes its label, or its saliency as in the paper.
        seed: for the draws.
    """

    draws: Tensor

    def __init__(
        self, constraints: nn.Module | None = None, count: int = 128, vote_labels: bool = True, seed: int = 0
    ) -> None:
        super().__init__()
        self.constraints, self.count = constraints or NeighbourConstraints(), count
        self.vote_labels = vote_labels
        self.register_buffer("draws", -1 / seeded_uniform(seed, 4093).log())

    def forward(
        self, scene: Scene, shape: Shape, frames: Tensor, targets: Targets, labels: Tensor, saliency: Tensor
    ) -> Patterns:
        """Take `(B,)` frame numbers, and those frames' targets, `(B, N)` labels and saliency."""
        regions = labels.shape[1]
        nearness = 16 / (16 + targets.places.square().sum(2).square()) + 0.01
        odds = torch.stack([labels, (1 - labels) * nearness]) * targets.areas
        odds = (odds / (odds.sum(2, keepdim=True) + 1e-4)).sum(0)
        turns = torch.arange(regions, device=labels.device).add(frames[:, None], alpha=regions) % self.draws.shape[0]
        priority, chosen = (odds * self.draws[turns]).topk(min(self.count, regions), 1)
        parts = torch.cat([chosen[..., None], self.constraints(scene, shape, frames, chosen, labels)], 2)
        # A pattern speaks for the area that it was drawn from, or the oversampled object would grow at each step.
        voice = (priority > 0) * (targets.areas / (odds + 1e-9)).gather(1, chosen)
        votes = (labels if self.vote_labels else saliency).gather(1, chosen)
        return Patterns(take(targets.features, parts), take(targets.places, chosen), votes, voice)
