"""Batches of frames on their way to their ids."""

from collections import deque
from typing import NamedTuple

import torch
from torch import Tensor

from ..vision.estimates import Estimate, can_join, concatenated, spans
from .identities import IdMaps


class TrackedBatch(NamedTuple):
    """Some frames, with their ids at the working size.

    Attributes:
        estimate: the model's.
        saliency: `(n, h, w)` over the whole frame. It is None, like `found`, if the estimate is blank.
        found: the ids.
        steered: `(n, h, w)` bool, where hints have changed the saliency, if they have a say.
    """

    estimate: Estimate
    saliency: Tensor | None
    found: IdMaps | None
    steered: Tensor | None = None


def without_ids(estimate: Estimate, longest: int) -> list[TrackedBatch]:
    """Return the settled frames of an estimate that needs no ids, in batches of up to `longest`."""
    return [TrackedBatch(estimate.rows(*span), None, None) for span in spans(estimate.settled, longest)]


def rows_of(some: TrackedBatch, start: int, stop: int, copied: bool = False) -> TrackedBatch:
    """Return some of the frames of a batch that has no ids yet."""
    assert some.saliency is not None
    saliency = some.saliency if stop - start == len(some.saliency) else some.saliency[start:stop]
    return TrackedBatch(some.estimate.rows(start, stop, copied), saliency.clone() if copied else saliency, None)


def take_oldest(queue: deque[TrackedBatch], most: int) -> TrackedBatch:
    """Take up to `most` frames off the queue, as far as they can be one batch."""
    parts: list[TrackedBatch] = []
    while most > 0 and (not parts or can_join(parts[0].estimate, queue[0].estimate)):
        oldest = queue.popleft()
        length = min(oldest.estimate.length, most)
        if length < oldest.estimate.length:
            queue.appendleft(rows_of(oldest, length, oldest.estimate.length, copied=True))
        parts.append(rows_of(oldest, 0, length))
        most -= length
    if len(parts) == 1:
        return parts[0]
    saliency = torch.cat([part.saliency for part in parts if part.saliency is not None])
    return TrackedBatch(concatenated([part.estimate for part in parts]), saliency, None)
