"""A reading of the footage that runs far ahead, and keeps only a few frames."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from ..vision.frames import as_kernel_input, check_video
from ..vision.shots import CutScore


class Glimpse(NamedTuple):
    """A kept `frame`, `(1, 3, H, W)`, its number, and once known, whether it shows the place of the one before."""

    number: int
    frame: Tensor
    same_place: bool | None


class Lookahead:
    """Finds later views of a window's place, in which an object that stands now may have gone.

    Args:
        frames: a few frames from all through the stream, each after its number, such as `FrameBuffer.glimpses()`.
        keep: returns what is held of `(n, 3, H, W)` frames.
        device: where that is held.
    """

    REACH = 1024  # Frames past the window's end.
    GLIMPSES = 4  # A window gets the farthest of its place, and those at a half, a quarter and so on of the way.
    OTHER_PLACE = 0.45  # The `CutScore` from which two frames show different places.

    def __init__(
        self, frames: Iterator[tuple[int, Tensor]], keep: Callable[[Tensor], Tensor], device: torch.device
    ) -> None:
        self.frames, self.keep, self.device = frames, keep, device
        self.cut_score = CutScore().to(device)
        self.glimpses: deque[Glimpse] = deque()
        self.reached = -1

    def same_places(self, pairs: list[tuple[Tensor, Tensor]]) -> list[bool]:
        first, second = (
            torch.cat([self.cut_score.thumbnail(as_kernel_input(frame, frame)) for frame in frames])
            for frames in zip(*pairs, strict=True)
        )
        return (self.cut_score(first, second) < self.OTHER_PLACE).tolist()

    def ahead(self, number: int, frame: Tensor) -> Tensor | None:
        """Return `(E, 3, H, W)` later frames of the place that `frame`, whose `number` is given, shows."""
        while self.reached < number + self.REACH and (found := next(self.frames, None)):
            self.reached = found[0]
            if self.reached > number:
                check_video(found[1][None])
                self.glimpses.append(Glimpse(self.reached, self.keep(found[1][None].to(self.device, copy=True)), None))
        while self.glimpses and self.glimpses[0].number <= number:
            self.glimpses.popleft()
        if not self.glimpses:
            return None
        later = list(self.glimpses)
        untold = [index for index, glimpse in enumerate(later) if index == 0 or glimpse.same_place is None]
        told = self.same_places([(later[index - 1].frame if index else frame, later[index].frame) for index in untold])
        for index, same in zip(untold, told, strict=True):
            later[index] = self.glimpses[index] = later[index]._replace(same_place=same)
        if not later[0].same_place:
            return None
        count = next((index for index, glimpse in enumerate(later) if index and not glimpse.same_place), len(later))
        return torch.cat([later[index].frame for index in sorted({(count - 1) >> n for n in range(self.GLIMPSES)})])
