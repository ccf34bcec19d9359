"""Giving the objects in a stream of drafts their ids."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..ops import resize
from ..runtime.stage import Stage
from ..vision.drafts import Draft
from .identities import Identities
from .labels import Labelling, Labels
from .looks import Matching
from .pieces import NO_PIECES, Cutting, Pieces


class Named(NamedTuple):
    """A `draft`, with its `(n, H, W)` `saliency` and its `labels` at the size of its copies; `None` if it is blank."""

    draft: Draft
    saliency: Tensor | None
    labels: Labels | None


class _Waiting(NamedTuple):
    """A draft, each pixel's piece, each frame's `pieces`, and the `ids` of those as far as they are known."""

    draft: Draft
    saliency: Tensor | None
    numbers: Tensor | None
    pieces: list[Pieces]
    ids: list[np.ndarray]


class Naming(Stage):
    """Cut each frame's mask into pieces on the device, and keep track of who is who on the host.

    Args:
        delay: the later frames that are seen before a frame's ids are given. At 0 it is causal.
        matching: compares pieces with patterns.
    """

    DELAY = 64  # Enough to see whether two things that come in together part.

    def __init__(self, delay: int = DELAY, matching: Matching | None = None) -> None:
        super().__init__()
        self.delay, self.matching, self.cutting, self.labelling = delay, matching, Cutting(), Labelling()

    def small_maps(self, draft: Draft, small: Tensor) -> Tensor:
        """Return maps of the size of `small`, above one half just where the mask is, and somewhere if that is."""
        result, size = draft.finish(small), small.shape[2:]
        saliency, mask = result.saliency.float(), result.mask
        if mask.shape[1:] != size:
            saliency, share = resize(torch.stack([saliency, mask.float()], 1), *size).unbind(1)
            mask = share > share.amax([1, 2], keepdim=True) / 2
        return torch.where(mask, saliency.clamp(min=0.51), saliency.clamp(max=0.49))

    def cut(self, draft: Draft, last: Tensor | None) -> _Waiting:
        """`last` is the small copy of the frame before the draft's first, if that is known."""
        if draft.small is None:
            return _Waiting(draft, None, None, [NO_PIECES] * len(draft.anchors), [])
        before = torch.cat([draft.small[:1] if last is None else last, draft.small[:-1]])
        maps = self.small_maps(draft, draft.small)
        numbers, pieces = self.cutting(draft.small, before, maps > 0.5)
        return _Waiting(draft, maps, numbers, pieces, [])

    def forward(self, waiting: _Waiting) -> Named:
        draft, saliency, numbers, pieces, ids = waiting
        return Named(draft, saliency, None if numbers is None else self.labelling(draft.small, numbers, pieces, ids))

    def shot(self, drafts: Iterator[Draft], identities: Identities) -> Iterator[Named]:
        queue: deque[_Waiting] = deque()
        named: deque[_Waiting] = deque()

        def settle(delay: int) -> None:
            while len(identities.waiting) > delay:
                queue[0].ids.append(identities.pop())
                if len(queue[0].ids) == len(queue[0].pieces):
                    named.append(queue.popleft())

        def ready() -> Iterator[Named]:
            while named:
                yield self(named.popleft())

        last = None
        for draft in drafts:
            with self.running():
                queue.append(self.cut(draft, last))
                for pieces in queue[-1].pieces:
                    identities.push(pieces)
                    settle(self.delay)
            last = None if draft.small is None else draft.small[-1:].clone()
            yield from ready()
        settle(0)
        yield from ready()

    def each(self, drafts: Iterable[Draft]) -> Iterator[Named]:
        """Yield the `drafts`, which have their `small` copies, in order. No two shots share an id."""
        issued = 0
        for _, shot in groupby(drafts, lambda draft: draft.shot):
            identities = Identities(self.matching, issued)
            yield from self.shot(shot, identities)
            issued = identities.issued
