"""Motion that the camera does not explain, between two frames, on a grid of square cells."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import blur, gradient_norm, stays_inside, warp
from ..ops.surfaces import quadratic
from ..runtime.stage import Stage
from ..vision.batched import median
from ..vision.camera.compensation import CameraCompensation, clarity_of
from ..vision.camera.fit import CameraFit


class PairMotion(NamedTuple):
    """`B` pairs of frames, on the flow's grid.

    Attributes:
        camera: `(B, 2, h, w)`, the part of the flow that the camera explains.
        mismatch: `(B, 3, h, w)`, the difference of the frames under the camera's motion, the flow, and no motion.
        proof: `(B, 1, rows, columns)` in [0, 1], how much better the flow explains a cell than the camera does.
        clarity: `(B,)` in [0, 1], how sure it is that anything moves by itself.
    """

    camera: Tensor
    mismatch: Tensor
    proof: Tensor
    clarity: Tensor


class CellCompensation(Stage):
    """What `CameraCompensation` measures for superpixels and several partners, for one partner and in a third of the
    launches. That class explains the thresholds."""

    CELL = 6  # In pixels of the flow's grid.
    SHADING = CameraCompensation.SHADING
    MARGIN = CameraCompensation.MARGIN
    RESAMPLING_GAIN = CameraCompensation.RESAMPLING_GAIN
    NOISE_GAIN = CameraCompensation.NOISE_GAIN
    SHARE_FLOOR = CameraCompensation.SHARE_FLOOR
    PROOF_FLOOR = CameraCompensation.PROOF_FLOOR
    ROUNDING = 1.4 * CameraCompensation.ROUNDING
    HALF_MOVING = CameraCompensation.HALF_MOVING

    def __init__(self) -> None:
        super().__init__()
        self.fit = CameraFit(iterations=5, rival=False)

    def cells(self, maps: Tensor) -> Tensor:
        return F.avg_pool2d(maps, self.CELL)

    def mismatches(self, own: Tensor, other: Tensor, flows: Tensor, inside: Tensor) -> Tensor:
        """Return `(B, 3, h, w)`: the differences under the two `(B, 2, 2, h, w)` flows, and under none."""
        moved = warp(other.repeat_interleave(2, 0), flows.flatten(0, 1)).unflatten(0, [-1, 2])
        aligned = torch.cat([moved, other[:, None]], 1)
        brightness = (torch.stack([own[:, :1], moved[:, 0, :1]]) * inside).mean([2, 3, 4], True) + 1e-3
        exposure = (brightness[0] / brightness[1])[:, None]
        return torch.linalg.vector_norm(torch.addcmul(own[:, None], aligned, exposure, value=-1), 1, 2) * inside

    def has_moved(self, mismatch: Tensor, weights: Tensor) -> Tensor:
        """Return whether more pixels, by their `weights`, match closely under the camera's motion than under none.

        Flow spills from an object over flat ground, and the fit follows it, which would smear a fixed camera's plate.
        """
        by_camera, at_rest = (weights / (mismatch[:, ::2] + self.PROOF_FLOOR)).sum([2, 3], keepdim=True).chunk(2, 1)
        return by_camera > at_rest

    def proof(self, mismatch: Tensor, texture: Tensor, flow: Tensor, expected: Tensor, y: Tensor) -> Tensor:
        """Take `(B, 3, N)` mismatches of cells, their `(B, N, 2)` flow and the camera's, and the rest as `(B, N)`."""
        by_camera, by_flow, at_rest = mismatch.unbind(1)
        is_stamp = (y.abs() > self.MARGIN) & (at_rest < by_flow + self.SHARE_FLOOR)
        ground = torch.where(is_stamp, at_rest, by_camera)
        chance = median(by_flow).add(by_flow, alpha=1 + self.NOISE_GAIN).add(texture, alpha=self.RESAMPLING_GAIN)
        unexplained = (ground - chance).relu() / (ground + self.PROOF_FLOOR)
        pan = torch.linalg.vector_norm(expected, dim=2).clamp(max=1)
        moved = torch.linalg.vector_norm(flow - expected, dim=2).sub(pan, alpha=self.ROUNDING).relu()
        return unexplained * moved / (moved + self.HALF_MOVING)

    def forward(self, both: Tensor, flow: Tensor, places: Tensor) -> PairMotion:
        """Take `(2 * B, 3, h, w)` opponent colours, the frames and then their partners; the `(B, 2, h, w)` flow; and
        each pixel's place, `(B, 2, h, w)` from -1 to 1."""
        own, other = both.sub(blur(both, 2), alpha=self.SHADING).chunk(2)
        inside, edges = stays_inside(flow), gradient_norm(own)
        cells = self.cells(torch.cat([places, flow, edges, inside], 1))
        centres, mean_flow, rest = cells.flatten(2).mT.split(2, 2)
        texture, visible = rest.unbind(2)
        fit = self.fit(centres, mean_flow[:, None], torch.ones_like(texture), texture, visible)[:, 0]
        camera = (fit.mT @ quadratic(places[0].flatten(1).T).T).view(flow.shape)
        mismatch = self.mismatches(own, other, torch.stack([camera, flow], 1), inside & stays_inside(camera))
        has_moved = self.has_moved(mismatch, edges * torch.hypot(places[:1, :1], places[:1, 1:]))
        camera = camera * has_moved
        mismatch[:, :1] = torch.where(has_moved, mismatch[:, :1], mismatch[:, 2:])
        expected = self.cells(camera).flatten(2).mT
        proof = self.proof(self.cells(mismatch).flatten(2), texture, mean_flow, expected, centres[..., 1])
        return PairMotion(camera, mismatch, proof.view(cells[:, :1].shape), clarity_of(proof))
