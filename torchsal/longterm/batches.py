"""Frame batches, and the order in which a batch's frames are visited."""

from typing import NamedTuple

import torch
from torch import Tensor


class Batches(NamedTuple):
    """`T` frames in `B` runs whose lengths differ by one at most.

    Attributes:
        members: `(B, L)` frames. A shorter run ends with a repeat of its last frame.
        valid: `(B, L)` bool, false for those repeats.
        slots: `(T,)` where each frame stands in `members.flatten()`.
    """

    members: Tensor
    valid: Tensor
    slots: Tensor


def frame_batches(count: int, longest: int, device: torch.device) -> Batches:
    batches = (count + longest - 1) // longest
    size = (count + batches - 1) // batches
    bounds = torch.arange(batches + 1, device=device) * count // batches
    members = bounds[:-1, None] + torch.arange(size, device=device)
    frames = torch.arange(count, device=device)
    owner = ((frames + 1) * batches - 1) // count
    last = bounds[1:, None] - 1
    return Batches(torch.minimum(members, last), members <= last, owner * size + frames - bounds[owner])


def batch_means(values: Tensor, weights: Tensor, batches: Batches) -> Tensor:
    """Return the `(B,)` weighted means of `(T,)` values."""
    counted = weights[batches.members] * batches.valid + 1e-9
    return (values[batches.members] * counted).sum(1) / counted.sum(1)


def outward(batches: Batches, distrust: Tensor) -> Batches:
    """Reorder each batch: its frame of least `distrust`, `(T,)`, then the others by their distance from that."""
    anchors = distrust[batches.members].masked_fill(~batches.valid, float("inf")).argmin(1, keepdim=True)
    offsets = torch.arange(batches.members.shape[1], device=anchors.device) - anchors
    order = (2 * offsets.abs() + (offsets < 0) + 4 * offsets.shape[1] * ~batches.valid).argsort(dim=1)
    ranks = order.argsort(dim=1) + offsets.shape[1] * torch.arange(order.shape[0], device=order.device)[:, None]
    return Batches(batches.members.gather(1, order), batches.valid, ranks.flatten()[batches.slots])
