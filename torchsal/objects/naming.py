"""Giving the objects in a stream of drafts their ids."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import groupby, islice
from typing import NamedTuple

import torch
from torch import Tensor

from ..ops import resize
from ..vision.drafts import Draft
from ..vision.stage import Stage
from .identities import Identities
from .labels import Labels, labels_of
from .looks import Matching
from .pieces import Cutting, Pieces


class Named(NamedTuple):
    """A `draft`, with its `(H, W)` `saliency` and its `labels` at the working size."""

    draft: Draft
    saliency: Tensor
    labels: Labels


class _Waiting(NamedTuple):
    draft: Draft
    saliency: Tensor
    labels: Tensor
    pieces: Pieces


def small_frame(draft: Draft) -> Tensor:
    """Return a draft's `small` copy as floats."""
    assert draft.small is not None
    return draft.small.float() / 255


class Naming(Stage):
    """Cut each frame's mask into pieces on the device, and keep track of who is who on the host.

    Args:
        delay: the later frames that are seen before a frame's ids are given. At 0 it is causal.
        matching: compares pieces with patterns.
    """

    DELAY = 64  # Enough to see whether two things that come in together part.
    CPU_FRAMES = 4  # Cut at once, where there is a delay.
    GPU_FRAMES = 32

    def __init__(self, delay: int = DELAY, matching: Matching | None = None) -> None:
        super().__init__()
        self.delay, self.matching, self.cutting = delay, matching, Cutting()

    def small_map(self, draft: Draft) -> Tensor:
        """Return the saliency at the working size, above one half just where the mask is, and somewhere if that is."""
        assert draft.small is not None
        result, size = draft.finish(draft.small), draft.small.shape[2:]
        if result.mask.shape[1:] == size:
            saliency, mask = result.saliency[0].float(), result.mask[0]
        else:
            saliency, share = resize(torch.stack([result.saliency.float(), result.mask.float()], 1), *size)[0]
            mask = share > share.amax() / 2
        return torch.where(mask, saliency.clamp(min=0.51), saliency.clamp(max=0.49))

    def cut(self, drafts: list[Draft], before: Draft) -> list[_Waiting]:
        frames = torch.cat([small_frame(draft) for draft in [before, *drafts]])
        maps = torch.stack([self.small_map(draft) for draft in drafts])
        return list(map(_Waiting, drafts, maps, *self.cutting(frames[1:], frames[:-1], maps > 0.5)))

    def name(self, waiting: _Waiting, identities: Identities) -> Named:
        with self.running():
            labels = labels_of(small_frame(waiting.draft), waiting.labels, waiting.pieces, identities.pop())
        return Named(waiting.draft, waiting.saliency, labels)

    def shot(self, drafts: Iterator[Draft], identities: Identities) -> Iterator[Named]:
        queue: deque[_Waiting] = deque()
        before = None
        step = self.CPU_FRAMES if self.cutting.flow.proposals.is_cpu else self.GPU_FRAMES
        while some := list(islice(drafts, step if self.delay else 1)):
            with self.running():
                found, before = self.cut(some, before or some[0]), some[-1]
            for waiting in found:
                with self.running():
                    identities.push(waiting.pieces)
                queue.append(waiting)
                if len(queue) > self.delay:
                    yield self.name(queue.popleft(), identities)
        while queue:
            yield self.name(queue.popleft(), identities)

    def each(self, drafts: Iterable[Draft]) -> Iterator[Named]:
        """Yield the `drafts`, which have their `small` copies, in order. No two shots share an id."""
        issued = 0
        for _, shot in groupby(drafts, lambda draft: draft.shot):
            identities = Identities(self.matching, issued)
            yield from self.shot(shot, identities)
            issued = identities.issued
