"""Dividing a clip into blocks of a few consecutive frames. The paper calls them batches."""

from typing import NamedTuple

import torch
from torch import Tensor

from .tensors import flat_index


class FrameBlocks(NamedTuple):
    """`T` frames in `R` blocks of up to `L` frames, whose lengths differ by one at most.

    Attributes:
        members: `(R, L)`, the frames of each block. A shorter block is padded with its last frame.
        valid: `(R, L)` bool, false for the padding.
        positions: `(T,)`, the position of each frame in `members.flatten()`.
    """

    members: Tensor
    valid: Tensor
    positions: Tensor


class VisitOrder(NamedTuple):
    """The order in which the frames of `B` clips are visited. All blocks take their next step together.

    Attributes:
        visits: `(B * R, L)`, each block's frames in order, as indices among all `B * T`. The first is its anchor.
        positions: `(B * T,)`, the position of each frame in `visits.flatten()`.
    """

    visits: Tensor
    positions: Tensor


def split_into_blocks(count: int, max_length: int, device: torch.device) -> FrameBlocks:
    """Divide `count` frames into as few blocks of up to `max_length` frames as possible."""
    blocks = (count + max_length - 1) // max_length
    size = (count + blocks - 1) // blocks
    starts = torch.arange(0, blocks * count, count, device=device) // blocks
    last = (torch.arange(count, (blocks + 1) * count, count, device=device) // blocks - 1)[:, None]
    members = starts[:, None] + torch.arange(size, device=device)
    block_index = torch.arange(blocks - 1, (count + 1) * blocks - 1, blocks, device=device) // count
    positions = (torch.arange(count, device=device) - starts[block_index]).add(block_index, alpha=size)
    return FrameBlocks(torch.minimum(members, last), members <= last, positions)


def block_means(values: Tensor, weights: Tensor, blocks: FrameBlocks) -> Tensor:
    """Return the `(B, R)` weighted mean of `(B, T)` values over each block."""
    weights = weights[:, blocks.members] * blocks.valid + 1e-9
    return (values[:, blocks.members] * weights).sum(2) / weights.sum(2)


def order_from_anchors(blocks: FrameBlocks, costs: Tensor) -> VisitOrder:
    """Visit each block's anchor, the frame with the least of `(B, T)` costs, and then the others, the nearest first."""
    clips, count, size = costs.shape[0], costs.shape[1], blocks.members.shape[1]
    anchors = costs[:, blocks.members].masked_fill(~blocks.valid, float("inf")).argmin(2, keepdim=True)
    offsets = torch.arange(size, device=anchors.device) - anchors
    order = (2 * offsets.abs() + (offsets < 0) + 4 * size * ~blocks.valid).argsort(dim=2)
    visits = flat_index(blocks.members.expand(clips, -1, -1).gather(2, order), count).flatten(0, 1)
    ranks = flat_index(order.argsort(dim=2).flatten(0, 1), size)
    return VisitOrder(visits, ranks.view(clips, -1)[:, blocks.positions].flatten())
