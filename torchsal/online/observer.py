"""Static and dynamic saliency of one frame, given an earlier one."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..cues.motion import CENTRALITY, SHARE, tempering
from ..ops import resize, resize_flow, stays_inside, warp
from ..ops.colour import opponent
from ..ops.flow import exposure_ratio
from ..ops.grids import pixel_grid
from ..runtime.stage import Stage
from ..vision.batched import above_median, length, stretch
from ..vision.camera import CameraCompensation
from ..vision.camera_fit import camera_flow, from_middle
from ..vision.flow import DenseFlow
from ..vision.superpixels import grid_cells
from .raw import RawSaliency, stretch_map
from .spectral import SpectralRefinement


class Observation(NamedTuple):
    """One frame on the saliency grid, `h x w`, a quarter of the working size.

    Attributes:
        image: `(3, h, w)`.
        before: the earlier frame, likewise.
        raw: `(2, h, w)` static and dynamic saliency.
        refined: the two after spectral refinement.
        flow: `(2, 2h, 2w)` to the earlier frame, in its own pixels.
        camera: `(2, h, w)`, the part of that which the camera explains.
        mismatch: `(h, w)` the L1 difference in colour along that flow; 1 where it leaves the frame.
        clarity: a scalar in [0, 1], how sure it is that anything moves by itself.
    """

    image: Tensor
    before: Tensor
    raw: Tensor
    refined: Tensor
    flow: Tensor
    camera: Tensor
    mismatch: Tensor
    clarity: Tensor


class Observer(Stage):
    """Compare a frame with an earlier one, both `(1, 3, H, W)` floats. Each argument replaces a default."""

    SHARE = SHARE
    CENTRALITY = CENTRALITY
    CELL = 3  # The camera is fitted to square cells of this many pixels of the saliency grid.
    LIU_SHARE = 0.3  # The exponent of Liu's features in the dynamic map. The motion's size has the rest.
    STILL = 1e-3  # A dynamic map of a smaller range is not raised to 1.
    WEAK = 0.3  # The same for a refined map.

    def __init__(
        self,
        flow: nn.Module | None = None,
        raw: nn.Module | None = None,
        refinement: SpectralRefinement | None = None,
    ) -> None:
        super().__init__()
        self.flow = flow or DenseFlow(warps=2, full_size=False)
        self.raw = raw or RawSaliency()
        self.refinement = refinement or SpectralRefinement()
        self.camera = CameraCompensation(iterations=5)

    def moving(self, liu: Tensor, residual: Tensor, share: Tensor) -> Tensor:
        """Return the dynamic map. Liu's features find what differs; the residual's size says how much it moves."""
        height, width = residual.shape[2], residual.shape[3]
        places = from_middle(pixel_grid(residual).flatten(2).mT / min(height, width), height, width)
        tempered = tempering(
            share.flatten(1), places, share.new_full([], self.SHARE), share.new_full([], self.CENTRALITY)
        )
        size = above_median(length(residual, 1).flatten(1)) * tempered
        both = (size + 1e-9) ** (1 - self.LIU_SHARE) * (liu.flatten(1) + 1e-9) ** self.LIU_SHARE
        return stretch(both, self.STILL).view(1, height, width)

    def forward(self, frame: Tensor, earlier: Tensor) -> Observation:
        height, width = frame.shape[2] // 4, frame.shape[3] // 4
        flow = resize_flow(self.flow(frame, earlier).to(frame.dtype), 2 * height, 2 * width)
        frame, earlier = resize(frame, 2 * height, 2 * width), resize(earlier, 2 * height, 2 * width)
        rows = max(height // self.CELL, 1)
        motion = self.camera(frame, earlier[:, None], flow[:, None], grid_cells(flow, rows))
        small = resize_flow(flow, height, width)
        camera = camera_flow(motion.camera / 2, small)
        residual = small - camera
        share = F.interpolate(motion.share.view(1, 1, rows, -1), [height, width], mode="bilinear")

        image, before = resize(frame, height, width), resize(earlier, height, width)
        static, liu = self.raw(torch.cat([opponent(image), F.pad(residual, [0, 0, 0, 0, 0, 1])])).chunk(2)
        # The root lifts the rest of an object towards its most striking spot.
        raw = torch.stack([static.sqrt(), self.moving(liu, residual, share)], 1)
        refined = self.refinement.filter(raw, self.refinement.affinity(image, residual))[0].clamp(0, 1)
        aligned, inside = warp(before, small), stays_inside(small)
        aligned = (aligned * exposure_ratio(image, aligned, inside)).clamp(max=1)
        mismatch = (aligned - image).abs().sum(1).masked_fill(~inside[0], 1.0)
        return Observation(
            image[0],
            before[0],
            raw[0],
            stretch_map(refined, self.WEAK),
            flow[0],
            camera[0],
            mismatch[0],
            motion.clarity[0],
        )
