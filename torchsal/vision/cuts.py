"""Telling a cut from fast motion."""

import torch
from torch import Tensor

from ..ops.grids import stays_inside
from ..ops.resize import Resize
from ..ops.stencils import Blur
from ..ops.warp import Warp
from .colour import opponent
from .flow import DenseFlow, exposure_ratio, resize_flow
from .stage import Stage


class CutScore(Stage):
    """How unrelated two frames are: near 0 if flow and a change of exposure align them, near 0.7 if nothing does."""

    def __init__(self) -> None:
        super().__init__()
        self.resize, self.flow = Resize(), DenseFlow(smoothness=10.0, warps=2, steps=8, full_size=False)
        self.blur, self.warp = Blur(), Warp()

    def thumbnail(self, frames: Tensor) -> Tensor:
        return self.resize(frames.detach(), 64, 96)

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        """Compare two batches of thumbnails. Returns `(B,)`."""
        return self.under(first, second, self.flow(first, second))

    def under(self, first: Tensor, second: Tensor, flow: Tensor) -> Tensor:
        """Compare two batches of frames, given the flow between them at any size."""
        flow = resize_flow(flow, 32, 48)
        own, other = self.resize(first, 32, 48), self.warp(self.resize(second, 32, 48), flow)
        burnt = self.blur((torch.maximum(own, other).amax(1, keepdim=True) > 0.95).to(own.dtype), 2) > 0
        shared = stays_inside(flow) * (1 - 0.95 * burnt.to(own.dtype))
        both = opponent(torch.cat([own, other]))
        a, b = (both - self.blur(self.blur(both), 2)).chunk(2)
        b = b * exposure_ratio(a.abs(), b.abs(), shared)
        return ((a - b).abs() * shared).mean([1, 2, 3]) / (((a.abs() + b.abs()) * shared).mean([1, 2, 3]) + 2e-3)


def is_cut(score: float, last: float) -> bool:
    """Judge a `CutScore` by the `last` one: motion blur raises it by degrees, and a cut at once."""
    return score > min(max(last + 0.25, 0.45), 0.62)
