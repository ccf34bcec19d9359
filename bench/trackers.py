"""The peers of `objects`: ByteTrack, from the `trackers` package and untuned, on blobs and on our detector's boxes."""

from collections.abc import Iterator
from importlib import import_module

import numpy as np
import torch
from torch import Tensor

from torchsal.objects.association.occlusion import as_boxes
from torchsal.objects.detections import Detections
from torchsal.objects.detector import CELL, cells_to_pixels
from torchsal.ops import dilate, region_bounds, region_sums
from torchsal.ops.grids import labels_at
from torchsal.ops.track_states import PLACE, as_state
from torchsal.vision.blobs import label_components

MAX_BLOBS = 256  # The most blobs in one frame.
MIN_BLOB_AREA = 2e-4  # A blob under this share of the frame is a speck, and is not given to ByteTrack.

Boxes = tuple[Tensor, Tensor, Tensor]
"""One frame's `(H, W)` labels, with -1 for none, and their `(k, 4)` boxes and `(k,)` scores. Padding scores 0."""


def blob_boxes(masks: Tensor) -> Iterator[Boxes]:
    """Yield the connected components of each of the `(T, H, W)` masks."""
    for mask in masks:
        labels = label_components(mask[None], MAX_BLOBS)
        first, last = region_bounds(labels, MAX_BLOBS)[0].chunk(2, 1)
        areas = region_sums(mask[None, None].float(), labels, MAX_BLOBS)[0, :, 0]
        yield labels[0], torch.cat([first, last + 1], 1).float(), (areas > MIN_BLOB_AREA * mask.numel()).float()


def detector_boxes(detections: Detections, masks: Tensor) -> Iterator[Boxes]:
    """Yield our detections. The score is the root of the predicted IoU, so an IoU of 0.5 passes ByteTrack's 0.7."""
    scale = CELL * masks.shape[1] / detections.masks.shape[1]
    for labels, states, mask in zip(detections.labels.float(), detections.states, masks, strict=True):
        cells = torch.where(labels < 0, dilate(labels[None, None])[0], labels).int()
        pixels = labels_at(cells_to_pixels(cells, detections.masks.shape[1:]), *mask.shape)[0].masked_fill(~mask, -1)
        yield pixels, scale * as_boxes(states[:, PLACE]), as_state(states).weight[:, 0] ** 0.25


def byte_track(frames: Iterator[Boxes], fps: float) -> tuple[Tensor, Tensor]:
    """Return `(T, H, W)` ids, and rows of frame, id and box."""
    tracker, table = import_module("trackers").ByteTrackTracker(frame_rate=fps), import_module("supervision").Detections
    maps, rows = [], []
    for frame, (labels, boxes, scores) in enumerate(frames):
        valid, ids = scores.nonzero()[:, 0].numpy(force=True), np.zeros(len(scores) + 1, np.int32)
        boxes, scores = boxes.numpy(force=True), scores.numpy(force=True)
        tracked = tracker.update(table(boxes[valid], confidence=scores[valid], data={"label": valid}))
        for label, number in zip(tracked.data.get("label", []), tracked.tracker_id + 1, strict=True):
            ids[label] = number
            rows += [[frame, number, *boxes[label]]] * int(number > 0)
        maps.append(torch.from_numpy(ids)[labels.long().cpu()])
    return torch.stack(maps), torch.tensor(rows, dtype=torch.float64).view(-1, 6)
