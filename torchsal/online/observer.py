"""All that is measured on a frame and an earlier one, before anything is decided."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..ops import gradient_norm, resize, resize_flow
from ..ops.colour import opponent
from ..runtime.stage import Stage
from ..vision.flow import DenseFlow
from ..vision.frame_pairs import quarter_size
from .motion import CellCompensation
from .raw import RawSaliency, stretch_map
from .spectral import SpectralRefinement


class Observation(NamedTuple):
    """`B` frames. The saliency grid, `h x w`, has a quarter of the working size, and the flow's grid twice that.

    Attributes:
        image: `(B, 3, 2h, 2w)`.
        thumbnails: `(B, 2, 3, h, w)`, the frame and the earlier one.
        flow: `(B, 2, 2h, 2w)` to the earlier frame, in its own pixels.
        camera: the part of that which the camera explains.
        fine: `(B, 5, 2h, 2w)`: the mismatch under the camera's motion and under the flow, the speed against the
            camera, the flow's edges, and the image's.
        coarse: `(B, 3, h, w)`: `PairMotion`'s proof, and the distance from the middle across and down.
        raw: `(B, 2, h, w)` static and dynamic saliency.
        refined: the two after spectral refinement.
        clarity: `(B,)` in [0, 1], how sure it is that anything moves by itself.
    """

    image: Tensor
    thumbnails: Tensor
    flow: Tensor
    camera: Tensor
    fine: Tensor
    coarse: Tensor
    raw: Tensor
    refined: Tensor
    clarity: Tensor


def half_size(frames: Tensor) -> Tensor:
    """Resize frames at the working size to the flow's grid."""
    height, width = quarter_size(frames)
    return resize(frames, 2 * height, 2 * width)


def _places(like: Tensor) -> Tensor:
    """Return x and y, from -1 to 1, for each pixel of `(B, 2, h, w)`."""
    x = torch.linspace(-1, 1, like.shape[3], dtype=like.dtype, device=like.device)
    y = torch.linspace(-1, 1, like.shape[2], dtype=like.dtype, device=like.device)
    return torch.stack([x.expand_as(like[0, 0]), y[:, None].expand_as(like[0, 0])]).expand_as(like)


class Observer(Stage):
    """Compare frames with earlier ones, both `(B, 3, H, W)` floats. Each argument replaces a default."""

    LIU_SHARE = 0.3  # The exponent of Liu's features in the dynamic map. The motion's size has the rest.
    WEAK = 0.3  # A map of a smaller range is not raised to 1.

    def __init__(
        self,
        flow: nn.Module | None = None,
        raw: nn.Module | None = None,
        refinement: SpectralRefinement | None = None,
    ) -> None:
        super().__init__()
        self.flow = flow or DenseFlow(warps=2, steps=7, full_size=False)
        self.raw = raw or RawSaliency()
        self.refinement = refinement or SpectralRefinement(degree=9)
        self.camera = CellCompensation()

    def saliency(self, colours: Tensor, residual: Tensor, speed: Tensor) -> Tensor:
        """Return the static and the dynamic map. Liu's features find what differs, and `speed` how much it moves."""
        static, liu = self.raw(torch.cat([colours, F.pad(residual, [0, 0, 0, 0, 0, 1])]))[:, None].chunk(2)
        dynamic = speed ** (1 - self.LIU_SHARE) * liu**self.LIU_SHARE
        return stretch_map(torch.cat([static, dynamic], 1), self.WEAK)

    def forward(self, frames: Tensor, earlier: Tensor) -> Observation:
        halves = half_size(torch.cat([frames, earlier]))
        image, before = halves.chunk(2)
        if hasattr(self.flow, "TAKES_HALVES"):
            flow = self.flow(image, before, True)
        else:
            flow = self.flow(frames, earlier).to(frames.dtype)
        flow = resize_flow(flow, image.shape[2], image.shape[3])
        colours, places = opponent(halves), _places(flow)
        motion = self.camera(colours, flow, places)
        residual = flow - motion.camera
        speed = torch.hypot(residual[:, :1], residual[:, 1:])
        fine = torch.cat([motion.mismatch[:, :2], speed, gradient_norm(flow), gradient_norm(image)], 1)

        small = F.avg_pool2d(torch.cat([image, before, colours[: len(image)], residual, speed, places], 1), 2)
        thumbnails, colours, residual, speed, places = small.split([6, 3, 2, 1, 2], 1)
        raw = self.saliency(colours, residual, speed)
        refined = self.refinement.filter(raw, self.refinement.affinity_of(colours, residual)).clamp(0, 1)
        coarse = torch.cat([F.interpolate(motion.proof, small.shape[2:]), places.abs()], 1)
        thumbnails = thumbnails.unflatten(1, [2, 3])
        return Observation(image, thumbnails, flow, motion.camera, fine, coarse, raw, refined, motion.clarity)
