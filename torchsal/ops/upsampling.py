"""Joint bilateral upsampling."""

from functools import partial

import torch
from torch import Tensor

from .dispatch import operator, pulled_back
from .signature import Limit, floats, pixels


def _taps(source: int, target: int, like: Tensor) -> list[tuple[Tensor, Tensor]]:
    """Return the two source positions of each target position, with their bilinear weights."""
    place = ((torch.arange(target, dtype=like.dtype, device=like.device) + 0.5) * (source / target) - 0.5).clamp(min=0)
    first = place.long()
    return [(first.clamp(max=source - 1), 1 - (place - first)), ((first + 1).clamp(max=source - 1), place - first)]


def upsample_reference(values: Tensor, guide: Tensor, frames: Tensor, tolerance: float = 0.003) -> Tensor:
    if frames.dtype == torch.uint8:
        frames = frames.to(values.dtype) / 255
    small = torch.cat([guide, values[:, None]], 1)
    total = values.new_zeros(frames.shape[0], frames.shape[2], frames.shape[3])
    weights = total
    for columns, across in _taps(values.shape[2], frames.shape[3], values):
        wide = small.index_select(3, columns)
        for rows, down in _taps(values.shape[1], frames.shape[2], values):
            unlike = torch.full_like(total, tolerance)
            for channel in range(3):  # One at a time, since each is as large as the output.
                unlike = unlike + (frames[:, channel] - wide[:, channel].index_select(1, rows)).square()
            weight = down[:, None] * across / unlike
            total, weights = total.addcmul(weight, wide[:, 3].index_select(1, rows)), weights + weight
    return (total / weights).clamp(0, 1).contiguous()


def _fake(values: Tensor, guide: Tensor, frames: Tensor, tolerance: float = 0.003) -> Tensor:
    return values.new_empty(frames.shape[0], *frames.shape[2:])


def upsample_backward_reference(
    values: Tensor, guide: Tensor, frames: Tensor, tolerance: float, gradient: Tensor
) -> tuple[Tensor, ...]:
    colours = frames if frames.is_floating_point() else frames.to(values.dtype) / 255
    *small, by_frames = pulled_back(partial(upsample_reference, tolerance=tolerance), gradient, values, guide, colours)
    return *small, by_frames if frames.is_floating_point() else by_frames[:, :0]


def _fake_backward(values: Tensor, guide: Tensor, frames: Tensor, *_: object) -> tuple[Tensor, ...]:
    by_frames = values.new_empty(frames.shape[0], 3 * frames.is_floating_point(), *frames.shape[2:])
    return values.new_empty(values.shape), guide.new_empty(guide.shape), by_frames


@operator(upsample_backward_reference, _fake_backward)
def upsample_backward(
    values: Tensor, guide: Tensor, frames: Tensor, tolerance: float, gradient: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Return the gradients of `upsample`'s three tensors. That of bytes has no channels."""
    return torch.ops.torchsal.upsample_backward(values, guide, frames, tolerance, gradient)


@operator(
    upsample_reference,
    _fake,
    backward=lambda needed, *arguments: upsample_backward(*arguments),
    values=floats("B h w"),
    guide=floats("B 3 h w"),
    frames=pixels("B 3 H W"),
    h=Limit(1),
    w=Limit(1),
)
def upsample(values: Tensor, guide: Tensor, frames: Tensor, tolerance: float = 0.003) -> Tensor:
    """Bring `values`, `(B, h, w)` in [0, 1], to the size of `frames`, `(B, 3, H, W)`, following their edges.

    `guide` is the frames at the size of `values`. A squared difference in colour of `tolerance` halves a weight.
    """
    return torch.ops.torchsal.upsample(values, guide, frames, tolerance)
