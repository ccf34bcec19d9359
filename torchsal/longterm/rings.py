"""A target's ring: the superpixels that a pattern's constraints may be matched to."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..runtime.stage import Stage
from ..vision.scene import Scene
from .shape import Shape


class Rings(NamedTuple):
    """`members`, `(B * T, N, M)` int32 padded with -1, and the `gates` that scale their distances in Eq. 4."""

    members: Tensor
    gates: Tensor


def touching_rings(scene: Scene) -> Rings:
    touching = scene.neighbours
    members = touching.indices.masked_fill(touching.strength == 0, -1).int().flatten(0, 1)
    return Rings(members, torch.ones_like(members, dtype=touching.strength.dtype))


class TouchingRings(Stage):
    """The superpixels that touch the target, all at the same weight."""

    def forward(self, scene: Scene, shape: Shape) -> Rings:
        return touching_rings(scene)
