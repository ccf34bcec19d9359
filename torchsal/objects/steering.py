"""Letting hints choose and drop objects, forwards and backwards from their frames."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, groupby
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..hints.hint import Hint, Thing
from ..runtime.stage import Stage
from ..vision.batched import grow, ramp
from ..vision.drafts import Draft, upsampled
from ..vision.letterbox import whole_picture
from ..vision.output import FullSize, crispness
from .carrying import Sight
from .labels import Labels
from .naming import Named
from .spool import Spool

Walk = Callable[[Sight, list[Hint], tuple[int, int]], dict[Thing, Tensor]]
"""Takes the next frame, its hints and the size that they speak of. Returns the `(H, W)` map of each thing so far."""


class _Frame(NamedTuple):
    """One frame of a `Named`, whose tensors keep their leading 1."""

    number: int
    shot: int
    anchor: bool
    small: Tensor
    saliency: Tensor
    labels: Labels


def _frames(batches: Iterable[Named]) -> Iterator[_Frame]:
    number = 0
    for draft, saliency, labels in batches:
        assert draft.small is not None and saliency is not None and labels is not None
        for row, anchor in enumerate(draft.anchors):
            own = Labels(labels.slots[row, None], labels.numbers[row, None])
            yield _Frame(number, draft.shot, anchor, draft.small[row, None], saliency[row, None], own)
            number += 1


class Steering(Stage):
    """Apply `hints`, which speak of frames of `size`, each within its own shot.

    If any keeps an object, only kept ones stay. A later hint for a thing takes over from an earlier one. Frames wait
    in a `Spool` until the last hint's frame or a cut. Each call of `walker` starts a `Walk`.
    """

    FAINT = 0.05  # A thing's map is 0 under this,
    RIM = 2  # and a dropped one takes this many pixels around it along.

    def __init__(self, hints: Sequence[Hint], size: tuple[int, int], walker: nn.Module) -> None:
        super().__init__()
        self.hints, self.size, self.walker, self.full_size = list(hints), size, walker, FullSize()
        self.last_frame = max(hint.frame or 0 for hint in hints)

    def walked(self, walk: Walk, frame: _Frame) -> dict[Thing, Tensor]:
        sight = Sight(frame.small / 255, frame.saliency[None], frame.labels.firm_ids())
        with self.running():
            return walk(sight, [hint for hint in self.hints if hint.frame == frame.number], self.size)

    def forward(self, frame: _Frame, maps: dict[Thing, Tensor]) -> Named:
        """Return the frame with only the things that were kept, or without those that were dropped."""
        saliency, labels = frame.saliency, frame.labels
        dropped = [chance for thing, chance in maps.items() if thing.id == 0]
        if any(hint.id for hint in self.hints):
            kept = sorted(thing for thing in maps if thing.id)
            rivals = [torch.full_like(saliency[0], self.FAINT), *map(maps.__getitem__, kept)]
            saliency, slots = torch.stack(rivals).max(0, keepdim=True)
            saliency, slots = ramp(saliency, self.FAINT, 1 - self.FAINT), slots.int()
            labels = Labels(torch.where(slots > 0, slots, grow(slots)), slots.new_tensor([[one.id for one in kept]]))
        if dropped:
            wider = torch.stack(dropped).amax(0)
            for _ in range(self.RIM):
                wider = grow(wider)
            saliency = saliency * (1 - ramp(wider, self.FAINT, 0.5))
        guide = frame.small / 255
        sketch = saliency, guide, crispness(saliency), whole_picture(guide), guide.shape[2:]
        draft = Draft(partial(upsampled, self.full_size, *sketch), [frame.anchor], frame.shot, frame.small)
        return Named(draft, saliency, labels)

    def is_ahead(self, thing: Thing, number: int, hints: list[Hint]) -> bool:
        """Return whether the hint for `thing` that is nearest to the frame of this `number` comes later."""
        steps = [(hint.frame or 0) - number for hint in hints if hint.thing == thing]
        return min(steps, key=lambda step: (abs(step), step)) > 0

    def shot(self, frames: Iterator[_Frame]) -> Iterator[Named]:
        forwards, backwards, opening = self.walker(), self.walker(), next(frames)
        first, shot, anchors = opening.number, opening.shot, []
        with Spool(opening.small.device) as held, Spool(opening.small.device) as carried:
            for frame in chain([opening], frames):
                held.add([frame.small, frame.saliency.half(), *frame.labels])
                anchors.append(frame.anchor)
                if frame.number >= self.last_frame:
                    break
            numbers = range(first, first + len(anchors))
            hints = [hint for hint in self.hints if hint.frame in numbers]

            def recalled(number: int) -> _Frame:
                small, saliency, *labels = held.row(number - first)
                return _Frame(number, shot, anchors[number - first], small, saliency.float(), Labels(*labels))

            things: list[Thing] = []
            latest = max((hint.frame or 0 for hint in hints), default=first - 1)
            for number in range(latest, first - 1, -1) if latest > first else ():
                maps = self.walked(backwards, recalled(number))
                things = list(maps)
                carried.add([chance.half() for chance in maps.values()])
            for number in numbers:
                frame = recalled(number)
                maps = self.walked(forwards, frame)
                later = zip(things, carried.row(latest - number) if number < latest else [], strict=False)
                maps |= {thing: chance.float() for thing, chance in later if self.is_ahead(thing, number, hints)}
                yield self(frame, maps)
        for frame in frames:
            yield self(frame, self.walked(forwards, frame))

    def each(self, batches: Iterable[Named]) -> Iterator[Named]:
        """Yield the frames of a whole clip in order, one at a time."""
        for _, frames in groupby(_frames(batches), lambda frame: frame.shot):
            yield from self.shot(frames)
