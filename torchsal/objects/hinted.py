"""Passing identified frames through the hints, and mixing what those change into the model's own result."""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from torch import Tensor

from ..hints import HintProcessor, HintProcessorState, SegmentedFrames
from ..hints.targets import TargetIds
from ..ops import resize
from ..ops.grids import labels_at
from ..result import Result, mask_boxes
from ..vision.batched import grow
from ..vision.estimates import Estimate, at_full_size, empty_estimate, whole
from ..vision.output import ResultUpsampler, map_confidence
from .batches import TrackedBatch
from .identities import IdMaps

MOST_HELD = 512  # Of more frames that wait for a hint, only what `HintProcessor` puts on the disk is kept.


@dataclass
class HintQueue:
    """The state of `HintProcessor`, and the batches that are `waiting` in it."""

    steering: HintProcessorState | None = None
    waiting: deque[TrackedBatch] = field(default_factory=deque)


def outside_ignored(saliency: Tensor, kept: Tensor | None) -> Tensor:
    """Return `(n, h, w)` maps with nothing where the full-size `kept` is false."""
    return saliency if kept is None else saliency * (resize(kept[None, None].float(), *saliency.shape[1:])[0] > 0)


def with_mask(result: Result, mask: Tensor) -> Result:
    """Return `result` with another `mask`, and a box around that in the frames where it differs."""
    unchanged = (mask == result.mask).flatten(1).all(1, keepdim=True)
    boxes = torch.where(unchanged, result.boxes, mask_boxes(mask).to(result.boxes))
    return Result(result.saliency, mask, boxes, result.confidence * mask.flatten(1).any(1))


def without_ignored(result: Result, kept: Tensor) -> Result:
    """Return `result` with nothing where `kept`, `(H, W)`, is false."""
    return with_mask(result._replace(saliency=result.saliency * kept), result.mask & kept)


def _queued(queue: HintQueue, batch: TrackedBatch, size: tuple[int, int]) -> SegmentedFrames:
    """Keep a batch until its hints are applied, and return it as `HintProcessor` takes it."""
    estimate, saliency, found, _ = batch
    assert saliency is not None and found is not None and estimate.frames is not None and estimate.flow is not None
    boxes = found._replace(ids=found.ids[:, :0].clone())
    if sum(one.estimate.length for one in queue.waiting) < MOST_HELD:
        queue.waiting.append(TrackedBatch(estimate._replace(frames=None, flow=None), saliency, boxes))
    else:
        nothing = empty_estimate(estimate.length, size, estimate.confidence)
        bare = nothing._replace(anchors=estimate.anchors, shot=estimate.shot, blank=False)
        queue.waiting.append(TrackedBatch(bare, None, boxes))
    ids = found.ids if found.ids.shape == saliency.shape else labels_at(found.ids, *saliency.shape[1:])
    return SegmentedFrames(estimate.frames, saliency, ids, estimate.flow, estimate.shot)


def _renumbered(found: IdMaps, ids: Tensor, numbering: TargetIds) -> IdMaps:
    """Return the objects that have these `ids` after the hints. Those that no hint names keep their whole boxes."""
    numbers = (ids.flatten().bincount()[1:].nonzero()[:, 0] + 1).tolist()
    reserved, named = numbering.reserved, set(numbering.ids)
    columns = {
        number + len(reserved) * (number >= reserved.start): column for column, number in enumerate(found.numbers)
    }
    chosen = [-1 if number in named else columns.get(number, -1) for number in numbers]
    return IdMaps(ids, numbers, F.pad(found.boxes, [0, 0, 0, 0, 0, 1])[:, chosen])


def with_hints(
    steering: HintProcessor, queue: HintQueue, batches: Iterable[TrackedBatch | None], kept: Tensor | None
) -> Iterator[TrackedBatch]:
    """Yield the batches that are due after these. None ends the clip."""
    for batch in batches:
        segmented = None if batch is None else _queued(queue, batch, steering.size)
        queue.steering, due = steering.step(queue.steering, segmented)
        for saliency, ids in due:
            held, saliency = queue.waiting.popleft(), outside_ignored(saliency, kept)
            changed = torch.ones_like(ids, dtype=torch.bool) if held.saliency is None else saliency != held.saliency
            assert held.found is not None and queue.steering.numbering is not None
            yield TrackedBatch(held.estimate, saliency, _renumbered(held.found, ids, queue.steering.numbering), changed)


def redrawn(own: Result, batch: TrackedBatch, frames: Tensor, stage: ResultUpsampler) -> Result:
    """Return the model's `own` result, and where hints have changed the saliency, that one at full size."""
    estimate, saliency, _, steered = batch
    assert saliency is not None and steered is not None
    changed = Estimate(saliency, map_confidence(saliency), estimate.anchors, whole(frames.shape[2:]))
    hinted, near = at_full_size(changed, frames, stage), labels_at(grow(grow(steered.float())), *frames.shape[2:]) > 0
    confidence = torch.where(steered.flatten(1).any(1), hinted.confidence, own.confidence)
    own = own._replace(saliency=torch.where(near, hinted.saliency, own.saliency), confidence=confidence)
    return with_mask(own, torch.where(near, hinted.mask, own.mask))
