"""A reading of the footage that runs far ahead, and keeps only a few frames."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from ..vision.frames import as_kernel_input
from ..vision.shots import CutScore


class Glimpse(NamedTuple):
    """A kept `frame`, `(1, 3, H, W)`, with its number, and whether it shows the place that the one before does."""

    number: int
    frame: Tensor
    same_place: bool


class Scout:
    """Finds later views of a window's place, in which an object that stands now may have gone."""

    REACH = 1024  # Frames past the window's end.
    STRIDE = 32  # One frame in this many is kept, and the last.
    GLIMPSES = 4  # A window gets the farthest of its place, and those at a half, a quarter and so on of the way.
    OTHER_PLACE = 0.45  # The `CutScore` from which two frames show different places.

    def __init__(self, frames: Iterator[Tensor], keep: Callable[[Tensor], Tensor], cut_score: CutScore) -> None:
        self.frames, self.keep, self.cut_score = self.thinned(frames), keep, cut_score
        self.glimpses: deque[Glimpse] = deque()
        self.reached = -1

    def thinned(self, frames: Iterator[Tensor]) -> Iterator[tuple[int, Tensor]]:
        last = None
        for last in enumerate(frames):
            if last[0] % self.STRIDE == 0:
                yield last
        if last is not None and last[0] % self.STRIDE:
            yield last

    def same_place(self, first: Tensor, second: Tensor) -> bool:
        thumbnails = [self.cut_score.thumbnail(as_kernel_input(frame, frame)) for frame in (first, second)]
        return float(self.cut_score(*thumbnails)) < self.OTHER_PLACE

    def ahead(self, number: int, frame: Tensor) -> Tensor | None:
        """Return `(E, 3, H, W)` later frames of the place that `frame`, whose `number` is given, shows."""
        while self.reached < number + self.REACH and (found := next(self.frames, None)):
            self.reached, kept = found[0], self.keep(found[1])
            follows = bool(self.glimpses) and self.same_place(self.glimpses[-1].frame, kept)
            self.glimpses.append(Glimpse(self.reached, kept, follows))
        while self.glimpses and self.glimpses[0].number <= number:
            self.glimpses.popleft()
        if not self.glimpses or not self.same_place(frame, self.glimpses[0].frame):
            return None
        later = list(self.glimpses)
        count = next((index for index, glimpse in enumerate(later) if index and not glimpse.same_place), len(later))
        return torch.cat([later[index].frame for index in sorted({(count - 1) >> n for n in range(self.GLIMPSES)})])
