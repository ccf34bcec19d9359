"""Finding the cuts in a stream."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..runtime.stage import Stage
from ..vision.frames import as_kernel_input
from ..vision.shots import CutScore


class LastFrame(NamedTuple):
    """The latest `frame`, a few `sparse` pixels of it, and its `(1,)` `score` against the one before."""

    frame: Tensor
    sparse: Tensor
    score: Tensor


class CutFinder(Stage):
    """Tell which frames follow a cut."""

    SAME = 0.015  # While nothing happens, frames that differ by less than this on average are not tested.
    SPARSE = 16  # That difference is measured on one row and one column in this many.

    def __init__(self) -> None:
        super().__init__()
        self.cut_score = CutScore()

    def forward(self, last: LastFrame | None, frames: Tensor, is_idle: bool) -> tuple[LastFrame, list[bool]]:
        """Take the next `(n, 3, H, W)` frames. `is_idle` says that nothing has happened of late."""
        frames = as_kernel_input(frames, frames)
        sparse = frames[:, :, :: self.SPARSE, :: self.SPARSE] / (255 if frames.dtype == torch.uint8 else 1)
        if is_idle and last is not None and last.sparse.shape[2:] == sparse.shape[2:]:
            steps = sparse.diff(dim=0, prepend=last.sparse).abs_().mean([1, 2, 3])
            if float(steps.amax()) < self.SAME:
                return LastFrame(frames[-1:].clone(), sparse[-1:], last.score), [False] * len(frames)
        thumbnails = self.cut_score.thumbnail(frames)
        before = torch.cat([thumbnails[:1] if last is None else self.cut_score.thumbnail(last.frame), thumbnails[:-1]])
        scores = self.cut_score(thumbnails, before)
        if last is None:
            scores[0] = self.cut_score.USUAL
        earlier = torch.cat([scores[:1] if last is None else last.score, scores[:-1]])
        return LastFrame(frames[-1:].clone(), sparse[-1:], scores[-1:]), self.cut_score.is_cut(scores, earlier).tolist()
