"""The peers of `objects`: ByteTrack, from the `trackers` package and untuned, on blobs and on our detector's boxes."""

from collections.abc import Iterator
from importlib import import_module

import numpy as np
import torch
from torch import Tensor

from torchsal.objects.detections import Detections
from torchsal.objects.detector import CELL, at_pixels
from torchsal.objects.occlusion import as_boxes
from torchsal.ops import dilate, region_bounds, region_sums
from torchsal.ops.grids import labels_at
from torchsal.ops.track_states import PLACE, as_state
from torchsal.vision.blobs import numbered_blobs

MOST_BLOBS = 256
LEAST_BLOB = 2e-4  # A smaller share of the frame is a speck, which the peer is spared.

Boxes = tuple[Tensor, Tensor, Tensor]
"""One frame's `(H, W)` labels, with -1 for none, and their `(k, 4)` boxes and `(k,)` scores. Padding scores 0."""


def of_blobs(masks: Tensor) -> Iterator[Boxes]:
    for mask in masks:
        labels = numbered_blobs(mask[None], MOST_BLOBS)
        first, last = region_bounds(labels, MOST_BLOBS)[0].chunk(2, 1)
        areas = region_sums(mask[None, None].float(), labels, MOST_BLOBS)[0, :, 0]
        yield labels[0], torch.cat([first, last + 1], 1).float(), (areas > LEAST_BLOB * mask.numel()).float()


def of_detections(found: Detections, masks: Tensor) -> Iterator[Boxes]:
    """The score is the root of the expected IoU, so that a box with an IoU of a half passes ByteTrack's 0.7."""
    scale = CELL * masks.shape[1] / found.masks.shape[1]
    for labels, states, mask in zip(found.labels.float(), found.states, masks, strict=True):
        cells = torch.where(labels < 0, dilate(labels[None, None])[0], labels).int()
        pixels = labels_at(at_pixels(cells, found.masks.shape[1:]), *mask.shape)[0].masked_fill(~mask, -1)
        yield pixels, scale * as_boxes(states[:, PLACE]), as_state(states).weight[:, 0] ** 0.25


def byte_track(frames: Iterator[Boxes], fps: float) -> tuple[Tensor, Tensor]:
    """Return `(T, H, W)` ids, and rows of frame, id and box."""
    tracker, table = import_module("trackers").ByteTrackTracker(frame_rate=fps), import_module("supervision").Detections
    maps, rows = [], []
    for frame, (labels, boxes, scores) in enumerate(frames):
        there, ids = scores.nonzero()[:, 0].numpy(force=True), np.zeros(len(scores) + 1, np.int32)
        boxes, scores = boxes.numpy(force=True), scores.numpy(force=True)
        tracked = tracker.update(table(boxes[there], confidence=scores[there], data={"label": there}))
        for label, number in zip(tracked.data.get("label", []), tracked.tracker_id + 1, strict=True):
            ids[label] = number
            rows += [[frame, number, *boxes[label]]] * int(number > 0)
        maps.append(torch.from_numpy(ids)[labels.long().cpu()])
    return torch.stack(maps), torch.tensor(rows, dtype=torch.float64).view(-1, 6)
