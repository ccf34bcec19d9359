"""Which frames to measure motion between, so that repeated frames and high frame rates still show some."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import gradient_norm
from ..runtime.chunks import Chunk, Chunked
from .batched import as_rows
from .frames import ResizeClips

ENOUGH = 0.25
"""The `activity` from which flow is clear of noise: about one pixel at the working size."""


def adjacent_frames(clips: Tensor) -> Tensor:
    """Return `(B, T, 2)`: each frame's next and last, or at a clip's ends the one that exists."""
    count = clips.shape[1]
    index = torch.arange(count, device=clips.device)
    partners = torch.stack([count - 1 - (count - 2 - index).abs(), (index - 1).abs()], 1).clamp(0, count - 1)
    return partners.expand(clips.shape[0], -1, -1)


def quarter_size(frames: Tensor) -> tuple[int, int]:
    return frames.shape[-2] // 4, frames.shape[-1] // 4


def activity(first: Tensor, others: Tensor, cell: int = 4, noise: float = 0.03) -> Tensor:
    """Estimate cheaply how far the fastest part of the picture moved, in pixels of quarter-size frames.

    It is the change over the gradient, in squares of `cell` pixels. A gradient under `noise` shows no motion.
    Compares `(B, 3, h, w)` frames with `(B, P, 3, h, w)` others, and returns `(B, P)`.
    """
    texture = F.avg_pool2d(gradient_norm(first), cell) * 3**0.5 + noise
    return (F.avg_pool2d((others - first[:, None]).abs().sum(2), cell) / texture).amax([2, 3])


class FramePairing(Chunked):
    """For each frame, the nearest frame ahead and the nearest behind that differ from it enough.

    Args:
        enough: the `activity` that is enough. At 0, partners are adjacent frames.
        gaps: the distances to try, in frames. The last serves if none is enough.
    """

    IDLE = 0.25  # A side that reaches less than this share of `enough` shows nothing.

    def __init__(self, enough: float = ENOUGH, gaps: tuple[int, ...] = (1, 2, 4, 8)) -> None:
        super().__init__()
        self.enough, self.gaps, self.shrink = enough, list(gaps), ResizeClips()

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        return {"moved": activity(chunk.rows["small"], chunk.whole["small"][chunk.rows["later"]])}

    def changes(self, frames: Tensor) -> Tensor:
        """Return the `(B, T, gaps)` activity from each frame to the one a gap later, or to its clip's last."""
        clips, count = frames.shape[0], frames.shape[1]
        index = torch.arange(count, device=frames.device).expand(clips, -1)
        later = as_rows(torch.stack([index + gap for gap in self.gaps], 2).clamp(max=count - 1), count)
        height, width = quarter_size(frames)
        small = self.shrink(frames.detach(), height, width, frames).flatten(0, 1)
        found = self.in_chunks(Chunk({"small": small, "later": later.flatten(0, 1)}, {"small": small}, []), clips)
        return found["moved"].view(clips, count, -1)

    def forward(self, frames: Tensor) -> Tensor:
        """Return `(B, T, 2)` frame numbers, ahead and behind. With no change on one side, both lie on the other."""
        count, changes = frames.shape[1], self.changes(frames)
        index, sides = torch.arange(count, device=frames.device), torch.arange(1, -2, -2, device=frames.device)
        gaps = torch.cat([index.new_full([1], gap) for gap in self.gaps])
        others = index[:, None, None] + sides[:, None] * gaps  # (T, 2, gaps)
        exists = (others >= 0) & (others < count)
        earlier = torch.minimum(others, index[:, None, None]).clamp(min=0)
        moved = changes[:, earlier, torch.arange(len(self.gaps), device=frames.device)].masked_fill(~exists, -1.0)
        too_little = ((moved < self.enough) & exists).cumprod(3).sum(3, keepdim=True)
        chosen = torch.minimum(too_little, exists.sum(2, keepdim=True) - 1).clamp(min=0)
        found = moved.gather(3, chosen)[..., 0]
        partners = torch.where(found >= 0, index[:, None] + sides * gaps[chosen[..., 0]], index[:, None])
        # Only at the clip's ends: in a pause, the still side is what links the frame to the rest of the pause.
        end = torch.stack([index >= count - self.gaps[-1], index < self.gaps[-1]], 1)
        idle = (found < 0) | (end & (found < self.enough * self.IDLE) & (found.flip(2) >= self.enough))
        return torch.where(idle, partners.flip(-1), partners)
