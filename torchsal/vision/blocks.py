"""Dividing a clip into blocks of a few consecutive frames. The paper calls them batches."""

from typing import NamedTuple

import torch
from torch import Tensor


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


def split_into_blocks(count: int, max_length: int, device: torch.device) -> FrameBlocks:
    """Divide `count` frames into as few blocks of up to `max_length` frames as possible."""
    if count <= max_length:
        frames = torch.arange(count, device=device)
        return FrameBlocks(frames[None], frames[None] >= 0, frames)
    blocks = (count + max_length - 1) // max_length
    size = (count + blocks - 1) // blocks
    starts = torch.arange(0, blocks * count, count, device=device) // blocks
    last = (torch.arange(count, (blocks + 1) * count, count, device=device) // blocks - 1)[:, None]
    members = starts[:, None] + torch.arange(size, device=device)
    block_index = torch.arange(blocks - 1, (count + 1) * blocks - 1, blocks, device=device) // count
    positions = (torch.arange(count, device=device) - starts[block_index]).add(block_index, alpha=size)
    return FrameBlocks(torch.minimum(members, last), members <= last, positions)
