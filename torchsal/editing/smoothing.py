"""Running means of masks and of alpha over a shot's latest frames, which take out flicker."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops import blur, resize, resize_flow, warp
from ..runtime.stage import Stage
from ..vision.batched import length, ramp
from ..vision.flow import DenseFlow
from ..vision.frames import working_size
from ..vision.shots import CutScore


class Partial(NamedTuple):
    """The means over a run of frames that ends at each of `n` frames.

    Attributes:
        means: `(n, 1, H, W)`.
        carried: `(n, 1, h, w)` from 0 to 1, how much the run before it counts at each place.
        flow: `(n, 2, h, w)` to the last frame of that run, or None to look at the same place.
    """

    means: Tensor
    carried: Tensor
    flow: Tensor | None


def _delayed(latest: Tensor | None, values: Tensor, delay: int) -> tuple[Tensor, Tensor]:
    """Return the rows that come `delay` before `values`, and the new `latest`. The first row is its own past."""
    joined = torch.cat([values[:1].expand(delay, -1, -1, -1) if latest is None else latest, values])
    return joined[:-delay], joined[-delay:].clone()


def running_mean(history: list[Partial], now: Partial, rounds: int) -> tuple[list[Partial], Tensor]:
    """Average each frame of `now` with up to `2 ** rounds - 1` earlier ones. Return the next `history` too.

    Each round doubles the runs of all frames at once, so no step is taken frame by frame, and the result is the same
    however a shot is divided into calls. `history` is empty for the first.
    """
    kept: list[Partial] = []
    height, width = now.means.shape[2], now.means.shape[3]
    for index in range(rounds):
        delay, past = 1 << index, history[index] if len(history) > 0 else None
        means, last_means = _delayed(None if past is None else past.means, now.means, delay)
        carried, last_carried = _delayed(None if past is None else past.carried, now.carried, delay)
        flow, last_flow = now.flow, now.flow
        if flow is not None:
            earlier, last_flow = _delayed(None if past is None else past.flow, flow, delay)
            means, carried = warp(means, resize_flow(flow, height, width)), warp(carried, flow)
            flow = flow + warp(earlier, flow)
        kept.append(Partial(last_means, last_carried, last_flow))
        share = resize(now.carried / (1 + now.carried), height, width)
        now = Partial(torch.lerp(now.means, means, share), now.carried * carried, flow)
    return kept, now.means


class Continuity(NamedTuple):
    """How each of `n` frames goes on from the one before, at a working size.

    Attributes:
        flow: `(n, 2, h, w)` to that frame.
        followed: `(n, 1, h, w)` from 0 to 1, how well the two agree along the flow,
        still: and how far nothing moves or changes. Both are 0 in a shot's first frame.
    """

    flow: Tensor
    followed: Tensor
    still: Tensor


class FrameMatching(Stage):
    """Measure the `Continuity` of float frames."""

    SHORT_SIDE = 240
    SAME, OTHER = 0.01, 0.04  # Colours that differ by less than the first agree, and by more than the second do not.
    STILL, MOVING = 0.25, 1.0  # Likewise for speeds, in pixels of the working size.

    def __init__(self) -> None:
        super().__init__()
        self.flow, self.cut_score = DenseFlow(warps=2, steps=8), CutScore()

    def agreement(self, difference: Tensor, size: list[int]) -> Tensor:
        change = blur(resize(difference.abs().mean(1, keepdim=True), size[0], size[1]))
        return 1 - ramp(change, self.SAME, self.OTHER)

    def forward(self, last: Tensor | None, frames: Tensor) -> tuple[Tensor, Continuity]:
        """Take `(n, 3, H, W)` frames and the one before them, if the shot has one. Return their own last too."""
        before, latest = _delayed(last, frames, 1)
        size = list(working_size(frames.shape[2], frames.shape[3], self.SHORT_SIDE))
        own, other = resize(frames, size[0], size[1]), resize(before, size[0], size[1])
        flow = self.flow(own, other)
        goes_on = self.cut_score.under(own, other, flow)[:, None, None, None] < self.cut_score.CUT[0]
        if last is None:
            goes_on[:1] = False
        followed = self.agreement(own - warp(other, flow), size)
        still = self.agreement(frames - before, size) * (1 - ramp(length(flow, 1)[:, None], self.STILL, self.MOVING))
        return latest, Continuity(flow, followed * goes_on, still * goes_on)
