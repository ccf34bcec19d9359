"""Keeping a picked object through the frames in which the model misses it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .frames import Claims, SegmentedFrame, SegmentedFrames
from .hint import Hint
from .marks import Mark
from .walks import Follower

FADED = 0.5  # An object is missed where it has less than this share of its usual area,
ADAPTING = 0.1  # which moves this share of the way to the area of each frame that shows it.


class LastSeen(NamedTuple):
    """The latest frame that showed an object whole, with its `(h, w)` `mask` there, and the ids of the `others`."""

    view: SegmentedFrame
    mask: Tensor
    others: Tensor


@dataclass
class Bridge:
    """Follows the `target` that a `hint` picks, in one direction, from where it was last seen until it is found again.

    Attributes:
        area: its usual one, in pixels.
        last_seen: where the follower starts.
        memory: the follower's, while it follows.
    """

    follower: Follower
    target: int
    hint: Hint
    backwards: bool
    area: float = 0.0
    last_seen: LastSeen | None = None
    memory: Any = None

    def followed(self, view: SegmentedFrame, taken: Tensor) -> Tensor:
        """Return the object's `(h, w)` chance in the next frame.

        It gets nothing of what is `taken` by other hints, or of the objects that stood beside it.
        """
        assert self.last_seen is not None
        start, mask, others = self.last_seen
        if self.memory is None:
            mark = Mark(0, {self.target: self.hint}, {}, {self.target}, Claims(mask.float(), mask * self.target))
            self.memory = self.follower.seed(None, self.follower.prepare(start)[0], mark, [self.target])[0]
        self.memory, claims = self.follower.advance(self.memory, self.follower.prepare(view)[0])
        chance = (claims.chance * (claims.targets == self.target))[0].amax(0)
        chance *= ~(taken | (torch.isin(view.ids, others) & (view.saliency > 0.5))[0, 0])
        if (chance > 0.5).sum() < FADED * mask.sum():  # It has left, or is hidden.
            self.last_seen = None
            chance.zero_()
        return chance

    def __call__(self, batch: SegmentedFrames, targets: Tensor) -> Iterator[tuple[int, Tensor]]:
        """Yield each missed row of a `batch` with the object's chance. `targets` is as `picked` gives it."""
        is_own = targets == self.target
        picked, taken = is_own & (batch.saliency > 0.5), ~is_own & (targets > 0)
        latest = None
        rows = list(enumerate(picked.sum([1, 2]).tolist()))
        for row, area in rows[::-1] if self.backwards else rows:
            if area > FADED * self.area:
                latest, self.area = row, self.area + ADAPTING * (area - self.area) if self.area else area
                continue
            if latest is not None:
                self.note(batch, picked, latest)
                latest = None
            if self.last_seen is not None:
                yield row, self.followed(SegmentedFrame.of(batch, row, 1, self.backwards), taken[row])
        if latest is not None:
            self.note(batch, picked, latest)

    def note(self, batch: SegmentedFrames, picked: Tensor, row: int) -> None:
        view, mask = SegmentedFrame.of(batch, row, 1, self.backwards), picked[row]
        others = batch.ids[row][(batch.saliency[row] > 0.5) & ~mask].unique()
        self.last_seen, self.memory = LastSeen(view, mask, others[others > 0]), None
