"""A target's ring: the superpixels that a pattern's constraints may be matched to."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..runtime.stage import Stage
from ..vision.batched import object_rows
from ..vision.scene import Scene
from .shape import Shape


class Rings(NamedTuple):
    """`members`, `(B * K * T, N, M)` int32 padded with -1, and the `gates` that scale their distances in Eq. 4."""

    members: Tensor
    gates: Tensor


class TouchingRings(Stage):
    """The superpixels that touch the target, all at the same weight."""

    def forward(self, scene: Scene, shape: Shape) -> Rings:
        touching, objects = scene.neighbours, shape.radius.shape[1]
        members = object_rows(touching.others.masked_fill(touching.strength == 0, -1).int(), objects)
        return Rings(members, torch.ones_like(members, dtype=touching.strength.dtype))
