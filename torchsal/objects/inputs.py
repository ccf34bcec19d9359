"""The detector's inputs: any model's estimate on one grid over the whole frame, with its motion."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops import reverse_flow
from ..runtime.stage import Stage
from ..vision.estimates import Estimate, resample_onto
from ..vision.letterbox import CropRect
from ..vision.motion import MotionEstimator, flow_over_frame


class DetectorInputs(NamedTuple):
    """The fields of an `Estimate` over the whole frame. `saliency` has the size of `frames`, and `flow` about half.

    The saliency passes one half just where the mask is.
    """

    frames: Tensor
    saliency: Tensor
    flow: Tensor
    camera: Tensor


def resample_saliency(
    saliency: Tensor, mask: Tensor | None, rect: CropRect, frame_rect: CropRect, size: torch.Size
) -> Tensor:
    """Resample `(n, ., .)` maps of a `rect` to `size` over the whole frame. No part of their `mask` is lost."""
    if mask is None and rect == frame_rect and saliency.shape[1:] == size:
        return saliency.float()
    planes = torch.stack([saliency.float(), (saliency > 0.5 if mask is None else mask).float()], 1)
    maps, share = resample_onto(planes, rect, frame_rect, *size).unbind(1)
    scale = size[0] / saliency.shape[1] * (rect.bottom - rect.top) / frame_rect.bottom
    return torch.where(share > min(scale, 1) ** 2 / 2, maps.clamp(min=0.51), maps.clamp(max=0.49))


class InputResampler(Stage):
    """Turns an estimate into `DetectorInputs`. Flow is measured here only for a model that gives none."""

    def __init__(self) -> None:
        super().__init__()
        self.motion = MotionEstimator()

    def forward(self, estimate: Estimate, frame_rect: CropRect, last_frame: Tensor | None) -> DetectorInputs:
        """`frame_rect` is the whole full-size frame, and `last_frame` comes before the estimate's `frames`."""
        frames = estimate.frames
        assert frames is not None
        saliency = resample_saliency(estimate.saliency, estimate.mask, estimate.rect, frame_rect, frames.shape[2:])
        if estimate.flow is not None:
            return DetectorInputs(frames, saliency, *flow_over_frame(estimate, frame_rect, frames.shape[2:]))
        backward, camera = self.motion(frames, saliency, last_frame)
        forward = torch.cat([reverse_flow(backward[1:]), -backward[-1:]])
        return DetectorInputs(frames, saliency, torch.stack([forward, backward], 1), camera)
