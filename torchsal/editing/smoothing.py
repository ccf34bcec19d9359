"""Running means of masks and of alpha over a shot's latest frames, which take out flicker."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops import blur, resize, resize_flow, warp
from ..runtime.stage import Stage
from ..vision.flow import DenseFlow
from ..vision.frames import working_size
from ..vision.shots import CutScore
from ..vision.tensors import ramp, smooth_norm


class RunningMean(NamedTuple):
    """The means over a run of frames that ends at each of `n` frames.

    Attributes:
        means: `(n, 1, H, W)`.
        carried: `(n, 1, h, w)` from 0 to 1, how much the run before it counts at each place.
        flow: `(n, 2, h, w)` to the last frame of that run, or None to look at the same place.
    """

    means: Tensor
    carried: Tensor
    flow: Tensor | None


def _delay(latest: Tensor | None, values: Tensor, delay: int) -> tuple[Tensor, Tensor]:
    """Return the rows that come `delay` before `values`, and the new `latest`. The first row is its own past."""
    count = values.shape[0]
    past = values[:1].expand(delay, -1, -1, -1) if latest is None else latest
    if count <= delay:
        return past[:count], torch.cat([past[count:], values])
    return torch.cat([past, values[:-delay]]), values[-delay:].clone()


def running_mean(history: list[RunningMean], now: RunningMean, rounds: int) -> tuple[list[RunningMean], Tensor]:
    """Average each frame of `now` with up to `2 ** rounds - 1` earlier ones. Return the next `history` too.

    Each round doubles the runs of all frames at once, so no step is taken frame by frame, and the result is the same
    however a shot is divided into calls. `history` is empty for the first.
    """
    kept: list[RunningMean] = []
    height, width = now.means.shape[2], now.means.shape[3]
    for index in range(rounds):
        delay, past = 1 << index, history[index] if len(history) > 0 else None
        means, last_means = _delay(None if past is None else past.means, now.means, delay)
        carried, last_carried = _delay(None if past is None else past.carried, now.carried, delay)
        flow, last_flow = now.flow, torch.jit.annotate(Tensor | None, None)
        if flow is not None:
            means = warp(means, resize_flow(flow, height, width))
            if index < rounds - 1:  # No round follows the last, to need the longer run's flow.
                earlier, last_flow = _delay(None if past is None else past.flow, flow, delay)
                carried, flow = warp(carried, flow), flow + warp(earlier, flow)
        kept.append(RunningMean(last_means, last_carried, last_flow))
        share = resize(now.carried / (1 + now.carried), height, width)
        now = RunningMean(torch.lerp(now.means, means, share), now.carried * carried, flow)
    return kept, now.means


class Continuity(NamedTuple):
    """How each of `n` frames goes on from the one before, at a working size.

    Attributes:
        flow: `(n, 2, h, w)` to that frame.
        aligned: `(n, 1, h, w)` from 0 to 1, how well the two frames agree along the flow. It is 0 after a cut.
        still: `(n, 1, h, w)` from 0 to 1, how far nothing moves or changes. It is 0 after a cut.
    """

    flow: Tensor
    aligned: Tensor
    still: Tensor


def _colour_distance(first: Tensor, second: Tensor) -> Tensor:
    return (first - second).abs_().sum(1, keepdim=True).div_(3)


class FrameMatching(Stage):
    """Measure the `Continuity` of float frames."""

    SHORT_SIDE = 240
    SAME, OTHER = 0.01, 0.04  # Colours that differ by less than the first agree, and by more than the second do not.
    STILL, MOVING = 0.25, 1.0  # Speeds below the first are rest, and above the second motion, in pixels a frame.

    def __init__(self) -> None:
        super().__init__()
        self.flow, self.cut_score = DenseFlow(warps=2, steps=8, full_size=False), CutScore()

    def agreement(self, distance: Tensor, size: list[int]) -> Tensor:
        return 1 - ramp(blur(resize(distance, size[0], size[1])), self.SAME, self.OTHER)

    def forward(self, last: Tensor | None, frames: Tensor, flow: Tensor | None) -> tuple[Tensor, Continuity]:
        """Take `(n, 3, H, W)` frames and the `last` before them, if the shot has one. Return the new last frame too.

        A stream has their backward `flow`, at any size, and has found the cuts. Without it both are measured here.
        """
        size = list(working_size(frames.shape[2], frames.shape[3], self.SHORT_SIDE))
        before = frames[:1] if last is None else last
        small = resize(frames, size[0], size[1])
        small_before = torch.cat([resize(before, size[0], size[1]), small[:-1]])
        if flow is None:
            flow = resize_flow(self.flow(small, small_before), size[0], size[1])
            is_same_shot = self.cut_score.under(small, small_before, flow)[:, None, None, None] < self.cut_score.CUT[0]
        else:
            flow = resize_flow(flow.to(small.dtype), size[0], size[1])
            is_same_shot = torch.ones_like(flow[:, :1, :1, :1], dtype=torch.bool)
        if last is None:
            is_same_shot[:1] = False
        aligned = self.agreement(_colour_distance(small, warp(small_before, flow)), size)
        at_rest = 1 - ramp(smooth_norm(flow, 1)[:, None], self.STILL, self.MOVING)
        change = torch.cat([_colour_distance(frames[:1], before), _colour_distance(frames[1:], frames[:-1])])
        still = self.agreement(change, size) * at_rest
        return frames[-1:].clone(), Continuity(flow, aligned * is_same_shot, still * is_same_shot)
