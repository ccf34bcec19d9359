"""Letting hints choose and drop objects, forwards and backwards from their frames."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import torch
from torch import Tensor

from ..vision.batched import grow, ramp
from ..vision.drafts import sketched
from ..vision.flow import DenseFlow
from ..vision.letterbox import whole_picture
from ..vision.output import crispness
from ..vision.stage import Stage
from .carrying import Carrier, Sight
from .hints import Hint
from .labels import Labels
from .naming import Named, small_frame
from .seeds import seeds_of
from .spool import Spool


class _Thing(NamedTuple):
    """What hints name: a kept object by its `id`, or what is dropped on one `frame`."""

    id: int
    frame: int | None


def _thing(hint: Hint) -> _Thing:
    return _Thing(int(hint.id), None if hint.id else hint.frame)


class _Pass:
    """One walk through a shot, in either direction. A later hint for a thing takes over from an earlier one."""

    def __init__(self, flow: DenseFlow, hints: list[Hint], size: tuple[int, int]) -> None:
        self.flow, self.hints, self.size = flow, hints, size
        self.carriers: dict[_Thing, Carrier] = {}
        self.last: Tensor | None = None

    def __call__(self, index: int, named: Named) -> dict[_Thing, Tensor]:
        """Return the `(H, W)` map, in the frame of this `index`, of each thing that has been named so far."""
        sight = Sight(small_frame(named.draft), named.saliency[None, None], named.labels.firm_ids()[None])
        if self.carriers:
            flow = self.flow(sight.frame, self.last)
            for carrier in self.carriers.values():
                carrier(sight, flow)
        if here := [hint for hint in self.hints if hint.frame == index]:
            seeds = seeds_of(here, sight, self.size)
            for thing in dict.fromkeys(map(_thing, here)):
                seed = seeds[[_thing(hint) == thing for hint in here]].amax(0)
                self.carriers[thing] = Carrier(sight, seed[None, None])
        self.last = sight.frame
        for carrier in self.carriers.values():
            self.last = carrier.redrawn(self.last)
        return {thing: carrier.chance[0, 0] for thing, carrier in self.carriers.items()}


class Steering(Stage):
    """Apply `hints`, which speak of frames of `size`, each within its own shot.

    If any keeps an object, only kept ones stay. Frames wait in a `Spool` until the last hint's frame or a cut.
    """

    FAINT = 0.05  # A thing's map is 0 under this,
    RIM = 2  # and a dropped one takes this many pixels around it along.

    def __init__(self, hints: Sequence[Hint], size: tuple[int, int]) -> None:
        super().__init__()
        self.hints, self.size, self.flow = list(hints), size, DenseFlow()
        self.last_frame = max(hint.frame or 0 for hint in hints)

    def steered(self, named: Named, maps: dict[_Thing, Tensor]) -> Named:
        """Return the frame with only the things that were kept, or without those that were dropped."""
        draft, saliency, labels = named
        dropped = [chance for thing, chance in maps.items() if thing.id == 0]
        if any(hint.id for hint in self.hints):
            kept = sorted(thing for thing in maps if thing.id)
            saliency, slots = torch.stack([torch.full_like(saliency, self.FAINT), *map(maps.__getitem__, kept)]).max(0)
            saliency, slots = ramp(saliency, self.FAINT, 1 - self.FAINT), slots.int()
            labels = Labels(torch.where(slots > 0, slots, grow(slots)), slots.new_tensor([thing.id for thing in kept]))
        if dropped:
            wider = torch.stack(dropped).amax(0)
            for _ in range(self.RIM):
                wider = grow(wider)
            saliency = saliency * (1 - ramp(wider, self.FAINT, 0.5))
        frame = small_frame(draft)
        finish = sketched(saliency[None], frame, crispness(saliency[None]), whole_picture(frame), frame.shape[2:])
        return Named(draft._replace(finish=finish), saliency, labels)

    def is_ahead(self, thing: _Thing, index: int, hints: list[Hint]) -> bool:
        """Return whether the hint for `thing` that is nearest to frame `index` comes later."""
        steps = [(hint.frame or 0) - index for hint in hints if _thing(hint) == thing]
        return min(steps, key=lambda step: (abs(step), step)) > 0

    def shot(self, frames: Iterator[tuple[int, Named]]) -> Iterator[Named]:
        device = self.flow.proposals.device
        forwards, backwards = (_Pass(self.flow, self.hints, self.size) for _ in range(2))
        with Spool(device) as held, Spool(device) as carried:
            anchors: dict[int, bool] = {}
            for index, (draft, saliency, labels) in frames:
                assert draft.small is not None
                held.add([draft.small, saliency.half(), *labels])
                anchors[index] = draft.anchor
                if index >= self.last_frame:
                    break
            first, hints = min(anchors), [hint for hint in self.hints if hint.frame in anchors]

            def recalled(index: int) -> Named:
                small, saliency, *labels = held.row(index - first)
                return Named(draft._replace(anchor=anchors[index], small=small), saliency.float(), Labels(*labels))

            things: list[_Thing] = []
            latest = max((hint.frame or 0 for hint in hints), default=first - 1)
            for index in range(latest, first - 1, -1):
                with self.running():
                    maps = backwards(index, recalled(index))
                things = list(maps)
                carried.add([chance.half() for chance in maps.values()])
            for index in anchors:
                with self.running():
                    named = recalled(index)
                    maps = forwards(index, named)
                    later = zip(things, carried.row(latest - index) if index < latest else [], strict=False)
                    maps |= {thing: chance.float() for thing, chance in later if self.is_ahead(thing, index, hints)}
                    named = self.steered(named, maps)
                yield named
        for index, named in frames:
            with self.running():
                named = self.steered(named, forwards(index, named))
            yield named

    def each(self, frames: Iterable[Named]) -> Iterator[Named]:
        """Yield the `frames` of a whole clip, in order."""
        for _, some in groupby(enumerate(frames), lambda one: one[1].draft.shot):
            yield from self.shot(some)
