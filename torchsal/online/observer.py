"""All that is measured on a frame and an earlier one, before anything is decided."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..ops import gradient_norm, resize, resize_flow
from ..ops.colour import opponent
from ..vision.camera.compensation import motion_certainty
from ..vision.flow import DenseFlow, FlowStage
from ..vision.frame_pairs import quarter_size
from .motion import GridCameraCompensation
from .raw import RawSaliency, stretch_maps
from .spectral import SpectralRefinement


class Observation(NamedTuple):
    """`B` frames. The saliency grid, `h x w`, has a quarter of the working size, and the flow's grid twice that.

    Attributes:
        image: `(B, 3, 2h, 2w)` the frame on the flow's grid.
        thumbnails: `(B, 2, 3, h, w)` the frame and the earlier one.
        flow: `(B, 2, 2h, 2w)` to the earlier frame, in pixels of its grid.
        camera: `(B, 2, 2h, 2w)` the part of the flow that the camera explains.
        fine: `(B, 5, 2h, 2w)` the mismatch under the camera's motion and under the flow, the speed against the
            camera, the flow's edges, and the image's edges.
        coarse: `(B, 3, h, w)` how surely each cell moves by itself, and the distance from the middle across and down.
        raw: `(B, 2, h, w)` the static and the dynamic saliency.
        refined: `(B, 2, h, w)` the same two maps after spectral refinement.
        motion_confidence: `(B,)` in [0, 1], how sure it is that anything moves by itself.
    """

    image: Tensor
    thumbnails: Tensor
    flow: Tensor
    camera: Tensor
    fine: Tensor
    coarse: Tensor
    raw: Tensor
    refined: Tensor
    motion_confidence: Tensor


def to_flow_grid(frames: Tensor) -> Tensor:
    """Resize frames at the working size to the flow's grid."""
    height, width = quarter_size(frames)
    return resize(frames, 2 * height, 2 * width)


def _coordinates(like: Tensor) -> Tensor:
    """Return x and y, from -1 to 1, for each pixel of `(B, 2, h, w)`."""
    x = torch.linspace(-1, 1, like.shape[3], dtype=like.dtype, device=like.device)
    y = torch.linspace(-1, 1, like.shape[2], dtype=like.dtype, device=like.device)
    return torch.stack([x.expand_as(like[0, 0]), y[:, None].expand_as(like[0, 0])]).expand_as(like)


class Observer(FlowStage):
    """Compares frames with earlier ones, both `(B, 3, H, W)` floats. A `flow` module replaces `DenseFlow`."""

    LIU_EXPONENT = 0.3  # The exponent of Liu's features in the dynamic map. That of the speed is 1 minus this.
    MIN_RANGE = 0.3  # A map whose range is smaller than this is not stretched to 1.

    def __init__(self, flow: nn.Module | None = None) -> None:
        super().__init__(flow or DenseFlow(warps=2, steps=7, full_size=False))
        self.raw, self.refinement = RawSaliency(), SpectralRefinement(degree=9)
        self.camera = GridCameraCompensation()

    def raw_maps(self, colours: Tensor, residual: Tensor, speed: Tensor) -> Tensor:
        """Return the static and the dynamic map. Liu's features find what differs, and `speed` how much it moves."""
        static, liu = self.raw(torch.cat([colours, F.pad(residual, [0, 0, 0, 0, 0, 1])]))[:, None].chunk(2)
        dynamic = speed ** (1 - self.LIU_EXPONENT) * liu**self.LIU_EXPONENT
        return stretch_maps(torch.cat([static, dynamic], 1), self.MIN_RANGE)

    def forward(self, frames: Tensor, earlier: Tensor) -> Observation:
        halves = to_flow_grid(torch.cat([frames, earlier]))
        image, before = halves.chunk(2)
        flow = self.flow(image, before, True) if self.takes_halves else self.flow(frames, earlier).to(frames.dtype)
        flow = resize_flow(flow, image.shape[2], image.shape[3])
        colours, coordinates = opponent(halves), _coordinates(flow)
        camera, mismatch, evidence = self.camera(colours, flow, coordinates)
        residual = flow - camera
        speed = torch.hypot(residual[:, :1], residual[:, 1:])
        fine = torch.cat([mismatch[:, :2], speed, gradient_norm(flow), gradient_norm(image)], 1)

        small = F.avg_pool2d(torch.cat([image, before, colours[: len(image)], residual, speed, coordinates], 1), 2)
        thumbnails, colours, residual, speed, coordinates = small.split([6, 3, 2, 1, 2], 1)
        raw = self.raw_maps(colours, residual, speed)
        refined = self.refinement.filter(raw, self.refinement.affinity(colours, residual)).clamp(0, 1)
        coarse = torch.cat([F.interpolate(evidence, small.shape[2:]), coordinates.abs()], 1)
        thumbnails = thumbnails.unflatten(1, [2, 3])
        confidence = motion_certainty(evidence.flatten(1))
        return Observation(image, thumbnails, flow, camera, fine, coarse, raw, refined, confidence)
