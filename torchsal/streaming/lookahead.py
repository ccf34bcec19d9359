"""A reading of the footage that runs far ahead, and keeps only a few frames."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from ..vision.frames import as_kernel_input, check_video
from ..vision.shots import CutScore


@dataclass
class _Sample:
    """A `(1, 3, H, W)` `frame`, its `number`, and once known, whether it shows the place of the sample before."""

    number: int
    frame: Tensor
    is_same_place: bool | None = None


class Lookahead:
    """Finds later views of a window's place, in which an object that stands now may have gone.

    Args:
        frames: a few frames from all through the stream, each after its number, such as `FrameBuffer.sample_ahead()`.
        reduce: returns what is held of `(n, 3, H, W)` frames.
        device: where they are held.
    """

    REACH = 1024  # How many frames past the window's end are read.
    VIEWS = 4  # A window gets the farthest view of its place, and those at a half, a quarter and so on of the way.
    OTHER_PLACE = 0.45  # The `CutScore` from which two frames show different places.

    def __init__(
        self, frames: Iterator[tuple[int, Tensor]], reduce: Callable[[Tensor], Tensor], device: torch.device
    ) -> None:
        self.frames, self.reduce, self.device = frames, reduce, device
        self.cut_score = CutScore().to(device)
        self.samples: list[_Sample] = []
        self.reached = -1

    def same_places(self, pairs: list[tuple[Tensor, Tensor]]) -> list[bool]:
        first, second = (
            torch.cat([self.cut_score.thumbnail(as_kernel_input(frame, frame)) for frame in frames])
            for frames in zip(*pairs, strict=True)
        )
        return (self.cut_score(first, second) < self.OTHER_PLACE).tolist()

    def read_ahead(self, number: int) -> None:
        """Hold the samples from after the frame of this `number`, up to `REACH`."""
        self.samples = [sample for sample in self.samples if sample.number > number]
        while self.reached < number + self.REACH and (numbered := next(self.frames, None)):
            self.reached, frame = numbered[0], numbered[1][None]
            if self.reached > number:
                check_video(frame)
                self.samples.append(_Sample(self.reached, self.reduce(frame.to(self.device, copy=True))))

    def later_views(self, number: int, frame: Tensor) -> Tensor | None:
        """Return `(E, 3, H, W)` later frames of the place that the `frame` of this `number` shows, if there are any."""
        self.read_ahead(number)
        if not (samples := self.samples):
            return None
        frames = [frame, *(sample.frame for sample in samples)]
        untested = [index for index, sample in enumerate(samples) if index == 0 or sample.is_same_place is None]
        verdicts = self.same_places([(frames[index], frames[index + 1]) for index in untested])
        for index, is_same in zip(untested, verdicts, strict=True):
            samples[index].is_same_place = is_same
        count = next((index for index, sample in enumerate(samples) if not sample.is_same_place), len(samples))
        if count == 0:
            return None
        return torch.cat([samples[index].frame for index in sorted({(count - 1) >> n for n in range(self.VIEWS)})])
