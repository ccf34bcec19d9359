"""What the tracker remembers of the background."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops import gradient_norm, stays_inside, warp
from ..ops.flow import exposure_ratio
from ..ops.grids import unit_grid
from ..runtime.stage import Stage
from ..vision.batched import grow, ramp


class Ground(NamedTuple):
    """The background as last seen, `(1, 3, h, w)`, and where it has been seen, `(1, 1, h, w)` in [0, 1]."""

    colours: Tensor
    known: Tensor


class GroundMemory(Stage):
    """Keep the ground behind the object, to tell an object that pauses from one that has left."""

    COVERED = (0.15, 0.4)  # The belief from which a pixel is not taken for ground.
    RATE = 0.5  # The share of the memory that a frame renews.
    NOISE = 0.03  # A pixel differs from the ground beyond this,
    MISPLACED = 0.7  # and this many pixels of misalignment.
    DIFFERENT = (0.7, 1.5)  # In units of those two.
    OUTLINE = (0.01, 0.02)  # The mean gradient along the edge of an object that is there.
    INNER = (0.8, 0.92)  # Farther than this from the middle, where the edge is 1, an object may have just left.

    def blank(self, image: Tensor) -> Ground:
        return Ground(image.new_zeros(image[None].shape), image.new_zeros(image[None, :1].shape))

    def forward(self, ground: Ground, image: Tensor, camera: Tensor, belief: Tensor) -> tuple[Ground, Tensor]:
        """Take in a `(3, h, w)` image, the camera's `(2, h, w)` flow to the last one, and the `(h, w)` belief.

        Also returns the share of the belief that an object may explain: it differs from the ground, or that is
        unknown, and it has an outline.
        """
        image, moved = image[None], warp(torch.cat([ground.colours, ground.known], 1), camera[None])
        known, free = moved[:, 3:] * stays_inside(camera[None]), 1 - grow(ramp(belief, *self.COVERED))[None, None]
        colours = moved[:, :3] * exposure_ratio(image, moved[:, :3], known * free)
        slack = self.NOISE + self.MISPLACED * gradient_norm(colours)
        differs = ramp((image - colours).abs().mean(1, keepdim=True) / slack, *self.DIFFERENT)
        inner = 1 - ramp(unit_grid(belief)[:2].abs().amax(0).view(belief.shape), *self.INNER)
        where = belief**2
        borne_out = (where * torch.lerp(inner[None, None], differs, known)).sum() / (where.sum() + 1e-6)
        edge = gradient_norm(belief[None, None])
        borne_out = borne_out * ramp((edge * gradient_norm(image)).sum() / (edge.sum() + 1e-6), *self.OUTLINE)
        renewed = free * torch.lerp(torch.ones_like(known), torch.full_like(known, self.RATE), known)
        return Ground(torch.lerp(colours, image, renewed), torch.maximum(known, free)), borne_out
