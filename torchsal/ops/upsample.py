"""Joint bilateral upsampling."""

import torch
from torch import Tensor

from .native import Operator, register


def _taps(source: int, target: int, like: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Return the two source positions of each target position, with their bilinear weights."""
    place = ((torch.arange(target, dtype=like.dtype, device=like.device) + 0.5) * (source / target) - 0.5).clamp(min=0)
    first = place.long()
    return [(first.clamp(max=source - 1), 1 - (place - first)), ((first + 1).clamp(max=source - 1), place - first)]


def upsample_reference(values: Tensor, guide: Tensor, frames: Tensor, tolerance: float) -> Tensor:
    if frames.dtype == torch.uint8:
        frames = frames.to(values.dtype) / 255
    small = torch.cat([guide, values[:, None]], 1)
    total = values.new_zeros(frames.shape[0], frames.shape[2], frames.shape[3])
    weights = total
    for columns, across in _taps(values.shape[2], frames.shape[3], values):
        wide = small.index_select(3, columns)
        for rows, down in _taps(values.shape[1], frames.shape[2], values):
            tap = wide.index_select(2, rows)
            weight = down[:, None] * across / ((frames - tap[:, :3]).square().sum(1) + tolerance)
            total, weights = total.addcmul(weight, tap[:, 3]), weights + weight
    return (total / weights).clamp(0, 1).contiguous()


def _fake(values: Tensor, guide: Tensor, frames: Tensor, tolerance: float) -> Tensor:
    return values.new_empty(frames.shape[0], *frames.shape[2:])


register("upsample", upsample_reference, _fake)


class Upsample(Operator):
    """Bring `values`, `(B, h, w)` in [0, 1], to the size of `frames`, `(B, 3, H, W)`, following their edges.

    `guide` is the frames at the size of `values`. A squared difference in colour of `tolerance` halves a weight.
    """

    def forward(self, values: Tensor, guide: Tensor, frames: Tensor, tolerance: float = 0.003) -> Tensor:
        if self.native:
            return torch.ops.torchsal.upsample(values, guide, frames, tolerance)
        else:
            return upsample_reference(values, guide, frames, tolerance)
