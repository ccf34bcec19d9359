"""Any model's estimate on one grid over the whole frame, with its motion."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops import resize, reverse_flow
from ..runtime.chunks import Chunk, Chunked
from ..vision.estimates import Estimate, placed
from ..vision.flow import DenseFlow
from ..vision.letterbox import CropRect


class DetectorInputs(NamedTuple):
    """The fields of an `Estimate` over the whole frame. `saliency` has the size of `frames`, and `flow` about half.

    The saliency passes one half just where the mask is.
    """

    frames: Tensor
    saliency: Tensor
    flow: Tensor
    camera: Tensor


def median_outside(values: Tensor, marked: Tensor) -> Tensor:
    """Return the lower median of the last axis without the `marked` values, or 0 if none is left.

    `nanmedian` would raise on CUDA in deterministic mode.
    """
    middle = ((~marked).sum(-1, keepdim=True) - 1).clamp(min=0) // 2
    ordered = values.masked_fill(marked, torch.inf).sort(-1)[0]
    return ordered.take_along_dim(middle, -1)[..., 0].nan_to_num(posinf=0)


def shrunk_maps(saliency: Tensor, mask: Tensor | None, rect: CropRect, screen: CropRect, size: torch.Size) -> Tensor:
    """Resample `(n, ., .)` maps of a `rect` to `size` over the `screen`. No part of their `mask` is lost."""
    if mask is None and rect == screen and saliency.shape[1:] == size:
        return saliency.float()
    planes = torch.stack([saliency.float(), (saliency > 0.5 if mask is None else mask).float()], 1)
    maps, share = placed(planes, rect, screen, *size).unbind(1)
    scale = size[0] / saliency.shape[1] * (rect.bottom - rect.top) / screen.bottom
    return torch.where(share > min(scale, 1) ** 2 / 2, maps.clamp(min=0.51), maps.clamp(max=0.49))


class InputResampler(Chunked):
    """Return an estimate `DetectorInputs`. Only for a model that has no flow of its own is flow measured here."""

    def __init__(self) -> None:
        super().__init__()
        self.flow = DenseFlow(warps=2, steps=8, full_size=False)

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        behind = self.flow(chunk.rows["frames"] / 255, chunk.rows["before"] / 255)
        marked = resize(chunk.rows["saliency"][:, None], *behind.shape[2:]) > 0.1
        camera = -median_outside(behind[..., ::4, ::4].flatten(2), marked[..., ::4, ::4].flatten(2))
        return {"behind": behind, "camera": camera}

    def measured(self, frames: Tensor, saliency: Tensor, last: Tensor | None) -> tuple[Tensor, Tensor]:
        before = torch.cat([frames[:1] if last is None else last, frames[:-1]])
        rows = {"frames": frames, "before": before, "saliency": saliency}
        found = self.in_chunks(Chunk(rows, {}, []), 1, saliency[0].numel())
        behind = found["behind"]
        ahead = torch.cat([reverse_flow(behind[1:]), -behind[-1:]])
        return torch.stack([ahead, behind], 1), found["camera"]

    def forward(self, estimate: Estimate, screen: CropRect, last: Tensor | None) -> DetectorInputs:
        """`screen` is the whole full-size frame, and `last` the copy of the frame before the first, if there is one."""
        frames, flow, camera, rect = estimate.frames, estimate.flow, estimate.camera, estimate.rect
        assert frames is not None
        saliency = shrunk_maps(estimate.saliency, estimate.mask, rect, screen, frames.shape[2:])
        if flow is None or camera is None:
            return DetectorInputs(frames, saliency, *self.measured(frames, saliency, last))
        height, width = (side // 2 for side in frames.shape[2:])
        flow, camera = flow.float(), camera.float()
        if rect != screen or flow.shape[3:] != (height, width):
            scale = height / flow.shape[3] * (rect.bottom - rect.top) / screen.bottom
            flow, camera = placed(flow.flatten(1, 2), rect, screen, height, width) * scale, camera * scale
        return DetectorInputs(frames, saliency, flow.view(-1, 2, 2, height, width), camera)
