"""From the detector's votes to a table of each frame's objects."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import group_boxes, region_sums
from ..ops.track_states import EMBEDDING, State
from ..runtime.chunks import Chunked, map_chunks
from .detector import CELL, CellVotes, Detector

MIN_SLOTS = 7
"""A frame is padded to at least this many detections, so that each can have its full set of neighbours."""
BANDS = 3
"""Into how many bands an object's height is divided, each of which gets a mean colour."""


class Detections(NamedTuple):
    """The objects of `n` frames, each of which has `h x w` cells and is padded to `D` objects.

    Attributes:
        masks: `(n, H, W)` bool, at the working size.
        labels: `(n, h, w)` int32, each cell's detection, or -1.
        embeddings: `(n, h * w, EMBEDDING)` float16, each cell's embedding.
        states: `(n, D, .)` as in `State`, on the screen and with no frame or time.
        areas: `(n, D)` the area of each detection's mask, in cells. Padding has 0.
        camera: `(n, 2)` how far the ground has moved on the screen since the frame before.
        is_repeat: `(n,)` whether the objects' pixels are those of the frame before.
    """

    masks: Tensor
    labels: Tensor
    embeddings: Tensor
    states: Tensor
    areas: Tensor
    camera: Tensor
    is_repeat: Tensor

    def slice_frames(self, start: int, stop: int) -> "Detections":
        return Detections(*(field[start:stop] for field in self))


def concat_detections(parts: Sequence[Detections]) -> Detections:
    """Concatenate `parts` in time, padded to the most detections that any has in a frame."""
    if len(parts) == 1:
        return parts[0]
    slots = max(part.states.shape[1] for part in parts)

    def pad(part: Detections) -> Detections:
        missing = slots - part.states.shape[1]
        return part._replace(states=F.pad(part.states, [0, 0, 0, missing]), areas=F.pad(part.areas, [0, missing]))

    return Detections(*map(torch.cat, zip(*map(pad, parts), strict=True)))


def band_weights(boxes: Tensor, centres: Tensor) -> Tensor:
    """Return `(n, BANDS, N)`: how much each cell lies in each band of its own box. Both are as in `CellVotes`."""
    _, top, _, bottom = boxes.split(1, 1)
    middles = torch.linspace(0.5 / BANDS, 1 - 0.5 / BANDS, BANDS, device=boxes.device)[:, None]
    depth = (centres[:, 1:2] - top) / (bottom - top)
    return (1 - BANDS * (depth - middles).abs_()).nan_to_num_().clamp_(min=0.02)


def cell_values(votes: CellVotes, frames: Tensor, saliency: Tensor, flow: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return each cell's box, its predicted IoU, and the `(n, ., h * w)` values whose sums `decode_states` takes."""
    boxes, quality = votes.best_boxes()
    planes = torch.cat([frames, saliency[:, None], torch.ones_like(saliency)[:, None]], 1).mul_(votes.masks[:, None])
    colours, coverage = F.avg_pool2d(planes, CELL, ceil_mode=True).flatten(2).split([3, 2], 1)
    area = coverage[:, 1:]
    weights = quality.square() * area
    voted = [boxes, votes.boxes[1], flow.flatten(2), quality, votes.quality[1].sigmoid(), votes.embeddings]
    banded = band_weights(boxes, votes.centres)[:, :, None] * torch.cat([colours, area], 1)[:, None]
    return boxes, quality, torch.cat([torch.cat(voted, 1) * weights, weights, coverage, banded.flatten(1, 2)], 1)


def band_colours(sums: Tensor) -> Tensor:
    """Return the `colours` of `State`, from the `(n, D, 4 * BANDS)` sums of red, green, blue and area in each band."""
    rgb, areas = sums.unflatten(2, [BANDS, 4]).split([3, 1], 3)
    logs = (rgb / (areas + 1e-9) + 10).log_()
    return torch.lerp(logs.mean(3, keepdim=True), logs, 7).flatten(2) / 3**0.5  # Hue weighs more than brightness.


def decode_states(sums: Tensor, size: Sequence[int]) -> tuple[Tensor, Tensor]:
    """Return `(n, D, .)` states and `(n, D)` areas, from the sums of `cell_values` in frames of `size` cells."""
    weighted, weights, saliency, area, banded, _ = sums.split([14 + EMBEDDING, 1, 1, 1, 4 * BANDS, 3], 2)
    means = (weighted / (weights + 1e-12)).split([2, 2, 2, 2, 2, 2, 1, 1, EMBEDDING], 2)
    low, high, blob_low, blob_high, ahead, behind, quality, blob_quality, embedding = means
    extent, (right, bottom) = (high - low).clamp_(min=1 / CELL), high.split(1, 2)

    # The traits: both predicted IoUs and the mean saliency, the area, the distance to the frame's edge, and how far
    # the blob reaches beyond each side of the box.
    confidences = torch.cat([quality, blob_quality, saliency / (area + 1e-9)], 2)
    to_edge = torch.cat([low, size[1] - right, size[0] - bottom], 2).amin(2, keepdim=True)
    blob_margins = torch.cat([(low - blob_low) / extent, (blob_high - high) / extent], 2)
    traits = [3 * confidences - 2, (area + 1e-3).log_() / 2 - 1, to_edge.asinh_() / 2, blob_margins.asinh_()]
    zeros = torch.zeros_like(area)
    state = State(
        frame=zeros,
        time=zeros,
        centre=(low + high) / 2,
        log_size=extent.log(),
        ahead=ahead,
        behind=-behind,
        traits=torch.cat(traits, 2),
        embedding=F.normalize(embedding, dim=2),
        colours=band_colours(banded),
        weight=quality.square(),
    )
    return torch.cat(state, 2), area[..., 0]


class DetectionDecoder(Chunked):
    """Runs a `detector`, and groups the cells whose boxes agree into detections."""

    MAX_DETECTIONS = 1024  # The most detections in one frame.
    AGREEMENT = 0.6  # A cell joins a better one if the IoU of their boxes is this share of its own predicted IoU.
    REPEAT_LEVELS = 0.6  # A frame is a repeat if its objects differ from the last by fewer levels of 255, on average.

    def __init__(self, detector: Detector) -> None:
        super().__init__()
        self.detector = detector

    def group_cells(self, frames: Tensor, saliency: Tensor, flow: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the `masks`, `labels` and `embeddings` of `Detections`, and each detection's sums of `cell_values`."""
        votes = self.detector(frames, saliency, flow)
        boxes, quality, values = cell_values(votes, frames, saliency, flow)
        scores = quality.view_as(votes.is_foreground) * votes.is_foreground
        labels = group_boxes(boxes, scores.flatten(1), self.AGREEMENT, self.MAX_DETECTIONS).view_as(scores)
        sums = region_sums(values.unflatten(2, labels.shape[1:]), labels, self.MAX_DETECTIONS)
        return votes.masks, labels, votes.embeddings.mT.half(), sums

    def find_repeats(self, frames: Tensor, previous: Tensor | None, is_foreground: Tensor) -> Tensor:
        """Return `(n,)`: whether each frame repeats the one before it, within its foreground cells."""
        green = frames[:, 1, ::CELL, ::CELL].float()
        before = 255 + green[:1] if previous is None else previous[:, 1, ::CELL, ::CELL]
        return ((green.diff(dim=0, prepend=before).abs_() - self.REPEAT_LEVELS) * is_foreground).sum([1, 2]) < 0

    def forward(
        self, frames: Tensor, saliency: Tensor, flow: Tensor, camera: Tensor, previous: Tensor | None
    ) -> Detections:
        """Take the inputs of `Detector`, the `(n, 2)` `camera` in cells, and the frame before the first, if any."""
        size = self.frames_at_once(frames, 1, saliency.shape[1] * saliency.shape[2])
        masks, labels, embeddings, sums = map_chunks(self.group_cells, frames, saliency, flow, size=size)
        states, areas = decode_states(sums[:, : max(int(labels.max()) + 1, MIN_SLOTS)], labels.shape[1:])
        is_repeat = self.find_repeats(frames, previous, labels >= 0)
        return Detections(masks, labels, embeddings, states, areas, camera, is_repeat)
