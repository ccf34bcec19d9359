"""Marks that keep a steady path from frame to frame, as a far bird does, and as noise, glitter and rain do not."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..runtime.chunks import Chunk, Chunked


class SteadyPaths(Chunked):
    """Find the straight path through each place along which the two frames on either side are marked most.

    Every velocity is tried, so it needs no flow, which loses a thing that moves by more than its size.
    """

    REACH = 3  # The longest step from one frame to the next, in cells of two by two of the masks' pixels.

    def along_paths(self, marks: Tensor, frames_away: int) -> Tensor:
        """Return a `(n, v, v, h, w)` view of the `(n, h, w)` marks at which each of `v * v` velocities arrives."""
        padded = F.pad(marks, [frames_away * self.REACH] * 4)
        return padded.unfold(1, marks.shape[1], frames_away).unfold(2, marks.shape[2], frames_away)

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        two_behind, behind, ahead, two_ahead = chunk.rows["marks"].unbind(1)
        sums = (self.along_paths(behind, 1) + self.along_paths(two_behind, 2)).flip([1, 2])
        sums = sums.add_(self.along_paths(ahead, 1)).add_(self.along_paths(two_ahead, 2))
        return {"path": sums.amax([1, 2])[:, None] / 4}

    def forward(self, masks: Tensor) -> Tensor:
        """Take `(B, T, 1, h, w)` masks in [0, 1], and return the mean mark along the best path, at half that size."""
        count = masks.shape[1]
        marks = F.pad(F.max_pool2d(masks[:, :, 0], 3, 2, 1), [0, 0, 0, 0, 2, 2])
        others = torch.stack([marks[:, start : start + count] for start in [0, 1, 3, 4]], 2)
        return self.over_clips({"marks": others}, {}, [], 4 * masks.shape[3] * masks.shape[4])["path"]
