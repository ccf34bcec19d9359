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
        """Return a `(n, 2, v, v, h, w)` view of `(n, 2, h, w)` marks: where each of `v * v` velocities arrives."""
        padded = F.pad(marks, [frames_away * self.REACH] * 4)
        return padded.unfold(2, marks.shape[2], frames_away).unfold(3, marks.shape[3], frames_away)

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        one_away, two_away = chunk.rows["marks"].split(2, 1)
        behind, ahead = (self.along_paths(one_away, 1) + self.along_paths(two_away, 2)).split(1, 1)
        return {"path": behind.flip([2, 3]).add_(ahead).amax([2, 3]) / 4}

    def forward(self, masks: Tensor) -> Tensor:
        """Take `(B, T, 1, h, w)` masks in [0, 1], and return the mean mark along the best path, at half that size."""
        count = masks.shape[1]
        marks = F.pad(F.max_pool2d(masks[:, :, 0], 3, 2, 1), [0, 0, 0, 0, 2, 2])
        others = torch.stack([marks[:, start : start + count] for start in [1, 3, 0, 4]], 2)
        return self.over_clips({"marks": others}, {}, [], 4 * masks.shape[3] * masks.shape[4])["path"]
