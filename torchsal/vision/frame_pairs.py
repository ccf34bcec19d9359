"""Choosing each frame's partners: the two frames, one ahead and one behind, to which its flow is measured.

Adjacent frames would show no motion where frames repeat or the frame rate is high.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import gradient_norm
from ..runtime.chunks import Chunk, Chunked
from .frames import ResizeClips
from .tensors import flat_index

MIN_DISPLACEMENT = 0.25
"""The displacement from which flow stands out from noise, in quarter-size pixels: one pixel at the working size."""


def adjacent_frames(clips: Tensor) -> Tensor:
    """Return `(B, T, 2)`: each frame's next and previous frame, or at a clip's ends twice the one that exists."""
    count = clips.shape[1]
    index = torch.arange(count, device=clips.device)
    partners = torch.stack([count - 1 - (count - 2 - index).abs(), (index - 1).abs()], 1).clamp(0, count - 1)
    return partners.expand(clips.shape[0], -1, -1)


def quarter_size(frames: Tensor) -> tuple[int, int]:
    return frames.shape[-2] // 4, frames.shape[-1] // 4


def max_displacement(frames: Tensor, others: Tensor, cell: int = 4, noise: float = 0.03) -> Tensor:
    """Estimate cheaply the `(B, P)` greatest displacement, in pixels, from `(B, 3, h, w)` frames to `P` others each.

    It is the change of colour over the gradient, in squares of `cell` pixels. A gradient under `noise` shows no motion.
    """
    texture = F.avg_pool2d(gradient_norm(frames), cell) * 3**0.5 + noise
    return (F.avg_pool2d((others - frames[:, None]).abs().sum(2), cell) / texture).amax([2, 3])


class FramePairing(Chunked):
    """Pair each frame with the nearest frame ahead and the nearest behind in which something has moved.

    Args:
        min_displacement: the least motion that counts, in quarter-size pixels. At 0, partners are adjacent frames.
        gaps: the distances to try, in frames. The last serves if none shows enough motion.
    """

    STILL_SHARE = 0.25  # A side whose displacement is under this share of `min_displacement` is still.

    def __init__(self, min_displacement: float = MIN_DISPLACEMENT, gaps: tuple[int, ...] = (1, 2, 4, 8)) -> None:
        super().__init__()
        self.min_displacement, self.gaps, self.shrink = min_displacement, list(gaps), ResizeClips()

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        return {"displacement": max_displacement(chunk.rows["frames"], chunk.whole["frames"][chunk.rows["later"]])}

    def displacements(self, frames: Tensor) -> Tensor:
        """Return the `(B, T, gaps)` displacement from each frame to the one a gap later, or to its clip's last."""
        clips, count = frames.shape[0], frames.shape[1]
        index = torch.arange(count, device=frames.device).expand(clips, -1)
        later = flat_index(torch.stack([index + gap for gap in self.gaps], 2).clamp(max=count - 1), count)
        height, width = quarter_size(frames)
        small = self.shrink(frames.detach(), height, width, frames)
        return self.over_clips({"frames": small, "later": later}, {"frames": small.flatten(0, 1)}, [])["displacement"]

    def forward(self, frames: Tensor) -> Tensor:
        """Take `(B, T, 3, H, W)` clips, and return `(B, T, 2)` frame numbers: ahead and behind.

        Near a clip's ends, both partners lie on one side if the other has no frames or shows no motion.
        """
        count, displacements = frames.shape[1], self.displacements(frames)
        index, sides = torch.arange(count, device=frames.device), torch.arange(1, -2, -2, device=frames.device)
        gaps = torch.cat([index.new_full([1], gap) for gap in self.gaps])
        candidates = index[:, None, None] + sides[:, None] * gaps  # (T, 2, gaps)
        exists = (candidates >= 0) & (candidates < count)
        earlier = torch.minimum(candidates, index[:, None, None]).clamp(min=0)
        by_gap = displacements[:, earlier, torch.arange(len(self.gaps), device=gaps.device)].masked_fill(~exists, -1.0)
        skipped = ((by_gap < self.min_displacement) & exists).cumprod(3).sum(3, keepdim=True)
        choice = torch.minimum(skipped, exists.sum(2, keepdim=True) - 1).clamp(min=0)
        displacement = by_gap.gather(3, choice)[..., 0]
        partners = torch.where(displacement >= 0, index[:, None] + sides * gaps[choice[..., 0]], index[:, None])

        # Away from the ends a still side is kept: in a pause, it links the frame to the rest of the pause.
        is_near_end = torch.stack([index >= count - self.gaps[-1], index < self.gaps[-1]], 1)
        is_still = displacement < self.min_displacement * self.STILL_SHARE
        other_side_moves = displacement.flip(2) >= self.min_displacement
        takes_other_side = (displacement < 0) | (is_near_end & is_still & other_side_moves)
        return torch.where(takes_other_side, partners.flip(-1), partners)
