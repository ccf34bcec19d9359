"""Passing tracked frames through the hints, and mixing what those change into the model's own result."""

from collections import deque
from collections.abc import Iterable, Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from ..hints import HintProcessor, HintProcessorState, SegmentedFrames
from ..hints.prompts import TargetIds
from ..ops.grids import labels_at
from ..result import Result
from ..vision.estimates import Estimate, empty_estimate, upsample_estimate
from ..vision.letterbox import full_frame
from ..vision.tensors import dilate_maps
from ..vision.upsampling import ResultUpsampler, map_confidence
from .association.model import IdMaps
from .batches import TrackedBatch
from .results import replace_mask

MAX_HELD = 512  # This many frames that wait for a hint keep the model's estimate. Later ones keep only what can spill.


def _enqueue(held: deque[TrackedBatch], batch: TrackedBatch, size: tuple[int, int]) -> SegmentedFrames:
    """Keep a batch among the `held` ones until its hints are applied, and return it as `HintProcessor` takes it."""
    estimate, saliency, objects, _ = batch
    assert saliency is not None and objects is not None and estimate.frames is not None and estimate.flow is not None
    boxes = objects._replace(ids=objects.ids[:, :0].clone())
    if sum(earlier.estimate.length for earlier in held) < MAX_HELD:
        held.append(TrackedBatch(estimate._replace(frames=None, flow=None), saliency, boxes))
    else:
        empty = empty_estimate(estimate.length, size, estimate.confidence)
        empty = empty._replace(anchors=estimate.anchors, shot=estimate.shot, blank=False)
        held.append(TrackedBatch(empty, None, boxes))
    ids = objects.ids if objects.ids.shape == saliency.shape else labels_at(objects.ids, *saliency.shape[1:])
    return SegmentedFrames(estimate.frames, saliency, ids, estimate.flow, estimate.shot)


def _renumber(objects: IdMaps, ids: Tensor, numbering: TargetIds) -> IdMaps:
    """Return the objects that have these `ids` after the hints. Those that no hint names keep their whole boxes."""
    numbers = (ids.flatten().bincount()[1:].nonzero()[:, 0] + 1).tolist()
    reserved, named = numbering.reserved, set(numbering.ids)
    shifted = [number + len(reserved) * (number >= reserved.start) for number in objects.unique_ids]
    columns = {number: column for column, number in enumerate(shifted)}
    chosen = [-1 if number in named else columns.get(number, -1) for number in numbers]
    return IdMaps(ids, numbers, F.pad(objects.boxes, [0, 0, 0, 0, 0, 1])[:, chosen])


def apply_hints(
    hints: HintProcessor, state: HintProcessorState, held: deque[TrackedBatch], batches: Iterable[TrackedBatch | None]
) -> Iterator[TrackedBatch]:
    """Yield the batches that are due after these, with the hints applied. None ends the clip."""
    for batch in batches:
        state, due = hints.step(state, None if batch is None else _enqueue(held, batch, hints.size))
        for saliency, ids in due:
            oldest = held.popleft()
            saliency = saliency if state.unignored is None else saliency * state.unignored
            changed = torch.ones_like(ids, dtype=torch.bool) if oldest.saliency is None else saliency != oldest.saliency
            assert oldest.id_maps is not None and state.numbering is not None
            yield TrackedBatch(oldest.estimate, saliency, _renumber(oldest.id_maps, ids, state.numbering), changed)


def merge_hinted(result: Result, batch: TrackedBatch, frames: Tensor, upsampler: ResultUpsampler) -> Result:
    """Return the model's full-size `result`, replaced by the batch's saliency around where hints have changed that."""
    estimate, saliency, _, changed = batch
    assert saliency is not None and changed is not None
    edited = Estimate(saliency, map_confidence(saliency), estimate.anchors, full_frame(frames))
    hinted = upsample_estimate(edited, frames, upsampler)
    near = labels_at(dilate_maps(dilate_maps(changed.float())), *frames.shape[2:]) > 0
    confidence = torch.where(changed.flatten(1).any(1), hinted.confidence, result.confidence)
    result = result._replace(saliency=torch.where(near, hinted.saliency, result.saliency), confidence=confidence)
    return replace_mask(result, torch.where(near, hinted.mask, result.mask))
