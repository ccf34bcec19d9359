"""Passing tracked frames through the hints, and mixing what those change into the model's own result."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import torch
import torch.nn.functional as F
from torch import Tensor

from ..hints import HintProcessor, HintProcessorState, SegmentedFrames
from ..hints.targets import TargetIds
from ..ops import resize
from ..ops.grids import labels_at
from ..result import Result, mask_boxes
from ..vision.estimates import Estimate, empty_estimate, frame_rect_of, upsample_estimate
from ..vision.tensors import dilate_maps
from ..vision.upsampling import ResultUpsampler, map_confidence
from .batches import TrackedBatch
from .id_maps import IdMaps

MAX_HELD = 512  # This many frames that wait for a hint keep the model's estimate. Later ones keep only what can spill.


@dataclass
class HintQueue:
    """The state of `HintProcessor`, and the batches that are `waiting` in it."""

    state: HintProcessorState = field(default_factory=HintProcessorState)
    waiting: deque[TrackedBatch] = field(default_factory=deque)


def shrink_mask(mask: Tensor, size: Sequence[int]) -> Tensor:
    """Return a bool `(H, W)` mask at a smaller `size`. A pixel is true if any that it covers is."""
    return mask if mask.shape == tuple(size) else resize(mask[None, None].float(), size[0], size[1])[0, 0] > 0


def clear_ignored_saliency(saliency: Tensor, unignored: Tensor | None) -> Tensor:
    """Return `(n, h, w)` maps with nothing where the mask `unignored` is false."""
    return saliency if unignored is None else saliency * shrink_mask(unignored, saliency.shape[1:])


def replace_mask(result: Result, mask: Tensor) -> Result:
    """Return `result` with another `mask`, and a box around that in the frames where it differs."""
    unchanged = (mask == result.mask).flatten(1).all(1, keepdim=True)
    boxes = torch.where(unchanged, result.boxes, mask_boxes(mask).to(result.boxes))
    return Result(result.saliency, mask, boxes, result.confidence * mask.flatten(1).any(1))


def clear_ignored(result: Result, unignored: Tensor) -> Result:
    """Return `result` with nothing where `unignored`, `(H, W)`, is false."""
    return replace_mask(result._replace(saliency=result.saliency * unignored), result.mask & unignored)


def _enqueue(queue: HintQueue, batch: TrackedBatch, size: tuple[int, int]) -> SegmentedFrames:
    """Keep a batch until its hints are applied, and return it as `HintProcessor` takes it."""
    estimate, saliency, objects, _ = batch
    assert saliency is not None and objects is not None and estimate.frames is not None and estimate.flow is not None
    boxes = objects._replace(ids=objects.ids[:, :0].clone())
    if sum(held.estimate.length for held in queue.waiting) < MAX_HELD:
        queue.waiting.append(TrackedBatch(estimate._replace(frames=None, flow=None), saliency, boxes))
    else:
        empty = empty_estimate(estimate.length, size, estimate.confidence)
        empty = empty._replace(anchors=estimate.anchors, shot=estimate.shot, blank=False)
        queue.waiting.append(TrackedBatch(empty, None, boxes))
    ids = objects.ids if objects.ids.shape == saliency.shape else labels_at(objects.ids, *saliency.shape[1:])
    return SegmentedFrames(estimate.frames, saliency, ids, estimate.flow, estimate.shot)


def _renumber(objects: IdMaps, ids: Tensor, numbering: TargetIds) -> IdMaps:
    """Return the objects that have these `ids` after the hints. Those that no hint names keep their whole boxes."""
    numbers = (ids.flatten().bincount()[1:].nonzero()[:, 0] + 1).tolist()
    reserved, named = numbering.reserved, set(numbering.ids)
    columns = {
        number + len(reserved) * (number >= reserved.start): column for column, number in enumerate(objects.unique_ids)
    }
    chosen = [-1 if number in named else columns.get(number, -1) for number in numbers]
    return IdMaps(ids, numbers, F.pad(objects.boxes, [0, 0, 0, 0, 0, 1])[:, chosen])


def apply_hints(
    processor: HintProcessor, queue: HintQueue, batches: Iterable[TrackedBatch | None], unignored: Tensor | None
) -> Iterator[TrackedBatch]:
    """Yield the batches that are due after these, with the hints applied. None ends the clip."""
    for batch in batches:
        segmented = None if batch is None else _enqueue(queue, batch, processor.size)
        if segmented is not None and unignored is not None and queue.state.unignored is None:
            queue.state.unignored = shrink_mask(unignored, segmented.ids.shape[1:])
        queue.state, due = processor.step(queue.state, segmented)
        for saliency, ids in due:
            held, saliency = queue.waiting.popleft(), clear_ignored_saliency(saliency, queue.state.unignored)
            changed = torch.ones_like(ids, dtype=torch.bool) if held.saliency is None else saliency != held.saliency
            assert held.id_maps is not None and queue.state.numbering is not None
            yield TrackedBatch(held.estimate, saliency, _renumber(held.id_maps, ids, queue.state.numbering), changed)


def merge_hinted(result: Result, batch: TrackedBatch, frames: Tensor, upsampler: ResultUpsampler) -> Result:
    """Return the model's full-size `result`, replaced by the batch's saliency around where hints have changed that."""
    estimate, saliency, _, changed = batch
    assert saliency is not None and changed is not None
    edited = Estimate(saliency, map_confidence(saliency), estimate.anchors, frame_rect_of(frames.shape[2:]))
    hinted = upsample_estimate(edited, frames, upsampler)
    near = labels_at(dilate_maps(dilate_maps(changed.float())), *frames.shape[2:]) > 0
    confidence = torch.where(changed.flatten(1).any(1), hinted.confidence, result.confidence)
    result = result._replace(saliency=torch.where(near, hinted.saliency, result.saliency), confidence=confidence)
    return replace_mask(result, torch.where(near, hinted.mask, result.mask))
