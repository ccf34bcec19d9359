"""Batches of frames that wait for their object ids, or have just got them."""

from collections import deque
from typing import NamedTuple

import torch
from torch import Tensor

from ..vision.estimates import Estimate, can_join, concatenate
from .association.model import IdMaps


class TrackedBatch(NamedTuple):
    """Some frames, with their ids at the working size.

    Attributes:
        estimate: the model's output for these frames.
        saliency: `(n, h, w)` over the whole frame. It is None if the batch gets no ids.
        id_maps: the ids, once they are known.
        changed: `(n, h, w)` bool, where hints have changed the saliency. It is None without hints.
    """

    estimate: Estimate
    saliency: Tensor | None
    id_maps: IdMaps | None
    changed: Tensor | None = None


def slice_batch(batch: TrackedBatch, start: int, stop: int, copied: bool = False) -> TrackedBatch:
    """Return frames `start` to `stop` of a batch that has no ids yet, as views unless `copied`."""
    assert batch.saliency is not None
    saliency = batch.saliency if stop - start == len(batch.saliency) else batch.saliency[start:stop]
    return TrackedBatch(batch.estimate.rows(start, stop, copied), saliency.clone() if copied else saliency, None)


def take_oldest(queue: deque[TrackedBatch], max_frames: int) -> TrackedBatch:
    """Take the oldest `max_frames` off the queue as one batch, or fewer if the next cannot be joined to them."""
    parts: list[TrackedBatch] = []
    while max_frames > 0 and (not parts or can_join(parts[0].estimate, queue[0].estimate)):
        oldest = queue.popleft()
        length = min(oldest.estimate.length, max_frames)
        if length < oldest.estimate.length:
            queue.appendleft(slice_batch(oldest, length, oldest.estimate.length, copied=True))
        parts.append(slice_batch(oldest, 0, length))
        max_frames -= length
    if len(parts) == 1:
        return parts[0]
    saliency = torch.cat([part.saliency for part in parts if part.saliency is not None])
    return TrackedBatch(concatenate([part.estimate for part in parts]), saliency, None)
