"""Motion that the camera does not explain, between two frames, on a grid of square cells."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import blur, gradient_norm, stays_inside, warp
from ..ops.surfaces import quadratic
from ..runtime.stage import Stage
from ..vision.camera.compensation import CameraCompensation
from ..vision.camera.fit import CameraFit
from ..vision.tensors import median


class GridCameraCompensation(Stage):
    """Fits the camera's motion between two frames, and measures what moves against it in each cell of a grid.

    It is `CameraCompensation` for cells and one partner frame, in a third of the launches. That class explains the
    thresholds, which TorchScript needs as attributes of this one.
    """

    CELL = 6  # The side of a cell, in pixels of the flow's grid.
    SHADING = CameraCompensation.SHADING
    LOGO_MARGIN = CameraCompensation.LOGO_MARGIN
    RESAMPLING_GAIN = CameraCompensation.RESAMPLING_GAIN
    NOISE_GAIN = CameraCompensation.NOISE_GAIN
    MISMATCH_FLOOR = CameraCompensation.MISMATCH_FLOOR
    SIGNIFICANCE_FLOOR = CameraCompensation.SIGNIFICANCE_FLOOR
    ENCODER_ERROR = 1.4 * CameraCompensation.ENCODER_ERROR
    SPEED_MIDPOINT = CameraCompensation.SPEED_MIDPOINT

    def __init__(self) -> None:
        super().__init__()
        self.fit = CameraFit(iterations=5, second_fit=False)

    def mismatches(self, image: Tensor, partner: Tensor, flows: Tensor, inside: Tensor) -> Tensor:
        """Return `(B, 3, h, w)`: the two images' differences under both `(B, 2, 2, h, w)` flows, and under none."""
        warped = warp(partner.repeat_interleave(2, 0), flows.flatten(0, 1)).unflatten(0, [-1, 2])
        aligned = torch.cat([warped, partner[:, None]], 1)
        brightness = (torch.stack([image[:, :1], warped[:, 0, :1]]) * inside).mean([2, 3, 4], True) + 1e-3
        exposure = (brightness[0] / brightness[1])[:, None]
        return torch.linalg.vector_norm(torch.addcmul(image[:, None], aligned, exposure, value=-1), 1, 2) * inside

    def camera_has_moved(self, mismatch: Tensor, weights: Tensor) -> Tensor:
        """Return whether more pixels, by their `weights`, match closely under the camera's motion than under none.

        Flow spills from an object over flat ground, and the fit follows it, which would smear a fixed camera's plate.
        """
        matches = (weights / (mismatch[:, ::2] + self.SIGNIFICANCE_FLOOR)).sum([2, 3], keepdim=True)
        by_camera, at_rest = matches.chunk(2, 1)
        return by_camera > at_rest

    def motion_evidence(self, mismatch: Tensor, texture: Tensor, flow: Tensor, camera: Tensor, y: Tensor) -> Tensor:
        """Return `(B, N)` in [0, 1]: how surely each of `N` cells moves by itself.

        `mismatch` is `(B, 3, N)`. The `flow` and the `camera`'s are `(B, N, 2)`. `texture` and `y` are `(B, N)`.
        """
        by_camera, by_flow, at_rest = mismatch.unbind(1)
        is_overlay = (y.abs() > self.LOGO_MARGIN) & (at_rest < by_flow + self.MISMATCH_FLOOR)  # A time stamp or a logo.
        as_background = torch.where(is_overlay, at_rest, by_camera)
        noise = median(by_flow).add(by_flow, alpha=1 + self.NOISE_GAIN).add(texture, alpha=self.RESAMPLING_GAIN)
        unexplained = (as_background - noise).relu() / (as_background + self.SIGNIFICANCE_FLOOR)
        pan = torch.linalg.vector_norm(camera, dim=2).clamp(max=1)
        speed = torch.linalg.vector_norm(flow - camera, dim=2).sub(pan, alpha=self.ENCODER_ERROR).relu()
        return unexplained * speed / (speed + self.SPEED_MIDPOINT)

    def forward(self, colours: Tensor, flow: Tensor, coordinates: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the camera's flow, the `mismatches`, and the `(B, 1, rows, columns)` `motion_evidence`.

        Args:
            colours: `(2 * B, 3, h, w)` the opponent colours of the frames, and then of their partners.
            flow: `(B, 2, h, w)` from the frames to their partners.
            coordinates: `(B, 2, h, w)` each pixel's x and y, from -1 to 1.
        """
        image, partner = colours.sub(blur(colours, 2), alpha=self.SHADING).chunk(2)
        inside, edges = stays_inside(flow), gradient_norm(image)
        cells = F.avg_pool2d(torch.cat([coordinates, flow, edges, inside], 1), self.CELL)
        centres, cell_flow, statistics = cells.flatten(2).mT.split(2, 2)
        texture, visible = statistics.unbind(2)
        fit = self.fit(centres, cell_flow[:, None], torch.ones_like(texture), texture, visible)[:, 0]
        camera = (fit.mT @ quadratic(coordinates[0].flatten(1).T).T).view(flow.shape)

        mismatch = self.mismatches(image, partner, torch.stack([camera, flow], 1), inside & stays_inside(camera))
        has_moved = self.camera_has_moved(mismatch, edges * torch.hypot(coordinates[:1, :1], coordinates[:1, 1:]))
        camera = camera * has_moved
        mismatch[:, :1] = torch.where(has_moved, mismatch[:, :1], mismatch[:, 2:])
        cell_camera, cell_mismatch = [F.avg_pool2d(maps, self.CELL).flatten(2) for maps in [camera, mismatch]]
        evidence = self.motion_evidence(cell_mismatch, texture, cell_flow, cell_camera.mT, centres[..., 1])
        return camera, mismatch, evidence.view(cells[:, :1].shape)
