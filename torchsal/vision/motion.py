"""Flow and camera motion over whole frames, as the stages after a model take them."""

from collections.abc import Sequence

import torch
from torch import Tensor

from ..ops import resize
from ..result import FrameMotion
from ..runtime.chunks import Chunked, map_chunks
from .estimates import Estimate, resample_onto
from .flow import DenseFlow
from .letterbox import CropRect


def flow_over_frame(estimate: Estimate, frame_rect: CropRect, size: Sequence[int]) -> tuple[Tensor, Tensor]:
    """Return an estimate's `flow` and `camera` over the whole frame, on a grid of half the working `size`."""
    assert estimate.flow is not None and estimate.camera is not None
    flow, camera, rect = estimate.flow.float(), estimate.camera.float(), estimate.rect
    height, width = size[0] // 2, size[1] // 2
    if rect == frame_rect and flow.shape[3:] == (height, width):
        return flow, camera
    scale = height / flow.shape[3] * (rect.bottom - rect.top) / frame_rect.bottom
    flow = resample_onto(flow.flatten(1, 2), rect, frame_rect, height, width) * scale
    return flow.view(-1, 2, 2, height, width), camera * scale


def median_outside(values: Tensor, marked: Tensor) -> Tensor:
    """Return the lower median of the last axis without the `marked` values, or 0 if none is left.

    `nanmedian` would raise on CUDA in deterministic mode.
    """
    middle = ((~marked).sum(-1, keepdim=True) - 1).clamp(min=0) // 2
    ordered = values.masked_fill(marked, torch.inf).sort(-1)[0]
    return ordered.take_along_dim(middle, -1)[..., 0].nan_to_num(posinf=0)


class MotionEstimator(Chunked):
    """Measures a quick `FrameMotion`, for frames that no model has given one."""

    def __init__(self) -> None:
        super().__init__()
        self.flow = DenseFlow(warps=2, steps=8, full_size=False)

    def measure(self, frames: Tensor, previous: Tensor, foreground: Tensor) -> FrameMotion:
        """Return the motion from `(n, 3, h, w)` frames in [0, 1] to the `previous` ones."""
        flow = self.flow(frames, previous)
        marked = resize(foreground[:, None], *flow.shape[2:]) > 0.1
        return FrameMotion(flow, -median_outside(flow[..., ::4, ::4].flatten(2), marked[..., ::4, ::4].flatten(2)))

    def forward(self, frames: Tensor, foreground: Tensor, last_frame: Tensor | None) -> FrameMotion:
        """Take `(n, 3, h, w)` uint8 frames, `(n, h, w)` maps of their objects, and the frame before them, if any."""
        previous = torch.cat([frames[:1] if last_frame is None else last_frame, frames[:-1]])
        size = self.frames_at_once(frames, 1, foreground[0].numel())

        def measure_bytes(frames: Tensor, previous: Tensor, foreground: Tensor) -> FrameMotion:
            return self.measure(frames / 255, previous / 255, foreground)

        return map_chunks(measure_bytes, frames, previous, foreground, size=size)
