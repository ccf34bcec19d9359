"""Blocks, which the paper calls batches: a few consecutive frames that share an anchor."""

from typing import NamedTuple

import torch
from torch import Tensor

from .batched import as_rows


class Blocks(NamedTuple):
    """`T` frames in `R` blocks whose lengths differ by one at most.

    Attributes:
        members: `(R, L)` frames. A shorter block ends with a repeat of its last frame.
        valid: `(R, L)` bool, false for those repeats.
        slots: `(T,)` where each frame stands in `members.flatten()`.
    """

    members: Tensor
    valid: Tensor
    slots: Tensor


class Schedule(NamedTuple):
    """The order in which the frames of `G` clips are visited. All blocks take their next step together.

    Attributes:
        visits: `(G * R, L)` rows among all `G * T` frames. Each block's first is its anchor.
        slots: `(G * T,)` where each of those frames stands in `visits.flatten()`.
    """

    visits: Tensor
    slots: Tensor


def frame_blocks(count: int, longest: int, device: torch.device) -> Blocks:
    blocks = (count + longest - 1) // longest
    size = (count + blocks - 1) // blocks
    starts = torch.arange(0, blocks * count, count, device=device) // blocks
    last = (torch.arange(count, (blocks + 1) * count, count, device=device) // blocks - 1)[:, None]
    members = starts[:, None] + torch.arange(size, device=device)
    owner = torch.arange(blocks - 1, (count + 1) * blocks - 1, blocks, device=device) // count
    slots = (torch.arange(count, device=device) - starts[owner]).add(owner, alpha=size)
    return Blocks(torch.minimum(members, last), members <= last, slots)


def block_means(values: Tensor, weights: Tensor, blocks: Blocks) -> Tensor:
    """Return the `(B, R)` weighted means of `(B, T)` values."""
    counted = weights[:, blocks.members] * blocks.valid + 1e-9
    return (values[:, blocks.members] * counted).sum(2) / counted.sum(2)


def outward(blocks: Blocks, distrust: Tensor) -> Schedule:
    """Visit each block's frame of least `distrust`, `(G, T)`, and then the others by their distance from that."""
    clips, count, size = distrust.shape[0], distrust.shape[1], blocks.members.shape[1]
    anchors = distrust[:, blocks.members].masked_fill(~blocks.valid, float("inf")).argmin(2, keepdim=True)
    offsets = torch.arange(size, device=anchors.device) - anchors
    order = (2 * offsets.abs() + (offsets < 0) + 4 * size * ~blocks.valid).argsort(dim=2)
    visits = as_rows(blocks.members.expand(clips, -1, -1).gather(2, order), count).flatten(0, 1)
    ranks = as_rows(order.argsort(dim=2).flatten(0, 1), size)
    return Schedule(visits, ranks.view(clips, -1)[:, blocks.slots].flatten())
