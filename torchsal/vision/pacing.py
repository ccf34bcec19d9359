"""Which frames to measure motion between, so that repeated frames and high frame rates still show some."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.resize import Resize
from ..ops.stencils import GradientNorm
from .batched import fill
from .stage import Stage

ENOUGH = 0.25


def adjacent_frames(count: int, device: torch.device) -> Tensor:
    """Return `(count, 2)`: each frame's next and last, or at the clip's ends the one that exists."""
    index = torch.arange(count, device=device)
    return torch.stack([count - 1 - (count - 2 - index).abs(), (index - 1).abs()], 1).clamp(0, count - 1)


class Activity(Stage):
    """A cheap estimate of how far the fastest part of the picture moved, in pixels of a quarter-size frame."""

    def __init__(self) -> None:
        super().__init__()
        self.resize, self.gradient_norm = Resize(), GradientNorm()

    def thumbnails(self, frames: Tensor) -> Tensor:
        return self.resize(frames.detach(), frames.shape[2] // 4, frames.shape[3] // 4)

    def texture(self, thumbnails: Tensor) -> Tensor:
        return F.avg_pool2d(self.gradient_norm(thumbnails), 4) * 3**0.5 + 0.03

    def forward(self, first: Tensor, second: Tensor, texture: Tensor) -> Tensor:
        """Compare two batches of `thumbnails`, given the first's `texture`. Returns `(B,)`."""
        return (F.avg_pool2d((second - first).abs().sum(1, keepdim=True), 4) / texture).amax([1, 2, 3])


class Partners(Stage):
    """For each frame, the nearest frame ahead and the nearest behind that differ from it enough.

    Args:
        enough: the `Activity` that is enough. At 0, partners are adjacent frames.
        gaps: the distances to try, in frames. The last serves if none is enough.
    """

    def __init__(self, enough: float = ENOUGH, gaps: tuple[int, ...] = (1, 2, 4, 8)) -> None:
        super().__init__()
        self.enough, self.gaps = enough, list(gaps)
        self.activity = Activity()

    def changes(self, frames: Tensor, chunk: int) -> Tensor:
        """Return the `(T, gaps)` activity from each frame to the one a gap later, or to the clip's last."""
        count, gaps = frames.shape[0], len(self.gaps)
        index = torch.arange(count, device=frames.device)
        later = torch.stack([index + gap for gap in self.gaps], 1).clamp(max=count - 1)
        small: list[Tensor] = []
        for start in range(0, count, chunk):
            small = fill(small, [self.activity.thumbnails(frames[start : start + chunk])], start, count)
        changes: list[Tensor] = []
        for start in range(0, count, chunk):
            own, others = small[0][start : start + chunk], small[0][later[start : start + chunk].flatten()]
            texture = self.activity.texture(own).repeat_interleave(gaps, 0)
            moved = self.activity(own.repeat_interleave(gaps, 0), others, texture)
            changes = fill(changes, [moved.view(-1, gaps)], start, count)
        return changes[0]

    def forward(self, frames: Tensor, chunk: int = 4) -> Tensor:
        """Return `(T, 2)` frame indices, ahead and behind. With no change on one side, both lie on the other."""
        count, changes = frames.shape[0], self.changes(frames, chunk)
        index = torch.arange(count, device=frames.device)
        partners = torch.stack([index, index], 1)
        found = changes.new_full([count, 2], -1.0)
        for column, gap in enumerate(self.gaps):
            if gap < count:
                moved = changes[:-gap, column]
                moved = torch.stack([F.pad(moved, [0, gap], value=-1.0), F.pad(moved, [gap, 0], value=-1.0)], 1)
                better = (found < self.enough) & (moved >= 0)
                partners = torch.where(better, torch.stack([index + gap, index - gap], 1), partners)
                found = torch.where(better, moved, found)
        # Only at the clip's ends: in a pause, the still side is what links the frame to the rest of the pause.
        end = torch.stack([index >= count - self.gaps[-1], index < self.gaps[-1]], 1)
        idle = (found < 0) | (end & (found < self.enough / 4) & (found.flip(1) >= self.enough))
        return torch.where(idle, partners.flip(1), partners)
