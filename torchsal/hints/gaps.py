"""Propagating a selected object through the frames in which the model misses it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .frames import FloatFrames, SegmentedFrames, TargetMaps
from .hint import Hint
from .prompts import PromptedFrame
from .propagation import Propagator

MIN_AREA = 0.5  # An object is missed where it has less than this share of its usual area.
AREA_RATE = 0.1  # The usual area moves this share of the way to the area in each frame that shows the object.


@dataclass
class GapFiller:
    """Propagates the `target` that a `hint` selects, in one direction, from where it was last seen until it is again.

    Attributes:
        usual_area: the object's, in pixels.
        last_seen: the latest frame that showed it whole, its `(h, w)` mask there, and the ids of the others there.
        memory: the propagator's, during a gap.
    """

    propagator: Propagator
    target: int
    hint: Hint
    backwards: bool
    usual_area: float = 0.0
    last_seen: tuple[FloatFrames, Tensor, Tensor] | None = None
    memory: Any = None

    def restart(self, batch: SegmentedFrames, masks: Tensor, row: int) -> None:
        """Let the next gap start from a `row` of a batch, in which the object has these `masks`."""
        others = batch.ids[row][(batch.saliency[row] > 0.5) & ~masks[row]].unique()
        self.last_seen, self.memory = (batch.to_float(row, 1, self.backwards), masks[row], others[others > 0]), None

    def advance(self, frame: FloatFrames, taken: Tensor) -> Tensor:
        """Return the object's `(h, w)` probability in the next frame.

        It gets nothing of what is `taken` by other hints, or of the objects that stood beside it.
        """
        assert self.last_seen is not None
        start, mask, others = self.last_seen
        if self.memory is None:
            seeds = TargetMaps(mask.float(), mask * self.target)
            prompt = PromptedFrame(0, {self.target: self.hint}, {}, {self.target}, seeds)
            self.memory = self.propagator.seed(None, self.propagator.prepare(start)[0], prompt, [self.target])[0]
        self.memory, maps = self.propagator.advance(self.memory, self.propagator.prepare(frame)[0])
        probability = (maps.probability * (maps.targets == self.target))[0].amax(0)
        probability *= ~(taken | (torch.isin(frame.ids, others) & (frame.saliency > 0.5))[0, 0])
        if (probability > 0.5).sum() < MIN_AREA * mask.sum():  # It has left, or is hidden.
            self.last_seen = None
            probability.zero_()
        return probability

    def fill(self, batch: SegmentedFrames, selected: Tensor) -> Iterator[tuple[int, Tensor]]:
        """Yield each row of a `batch` that misses the object, with its probability there."""
        is_target = selected == self.target
        masks, taken = is_target & (batch.saliency > 0.5), ~is_target & (selected > 0)
        latest = None
        rows = list(enumerate(masks.sum([1, 2]).tolist()))
        for row, area in rows[::-1] if self.backwards else rows:
            if area > MIN_AREA * self.usual_area:
                self.usual_area += (area - self.usual_area) * (AREA_RATE if self.usual_area else 1)
                latest = row
                continue
            if latest is not None:
                self.restart(batch, masks, latest)
                latest = None
            if self.last_seen is not None:
                yield row, self.advance(batch.to_float(row, 1, self.backwards), taken[row])
        if latest is not None:
            self.restart(batch, masks, latest)


def fill_gaps(fillers: list[GapFiller], batch: SegmentedFrames, selected: Tensor) -> TargetMaps:
    """Return `(n, h, w)` maps of the objects that a `batch` misses. `selected` is as `selected_targets` gives it."""
    maps = TargetMaps(torch.zeros_like(batch.saliency), torch.zeros_like(selected))
    for filler in fillers:
        for row, probability in filler.fill(batch, selected):
            maps.targets[row].masked_fill_(probability > maps.probability[row], filler.target)
            maps.probability[row].clamp_(min=probability)
    return maps
