"""From the detector's votes to a table of each frame's objects."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import group_boxes, region_sums
from ..ops.track_states import EMBEDDING, State
from ..runtime.chunks import Chunk, Chunked
from .detector import CELL, CellVotes, Detector

LEAST_WIDTH = 7
"""A frame is padded to at least this many detections, so that each can have its full set of neighbours."""
BANDS = 3
"""The parts of an object's height, each of which gets a colour."""


class Detections(NamedTuple):
    """The objects of `n` frames, each of which has `h x w` cells and is padded to `D` objects.

    Attributes:
        masks: `(n, H, W)` bool, at the working size.
        labels: `(n, h, w)` int32, each cell's object, or -1.
        embeddings: `(n, h * w, EMBEDDING)` float16, each cell's own.
        states: `(n, D, .)` as in `State`, on the screen and with no frame or time.
        areas: `(n, D)` of their masks, in cells. Padding has 0.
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

    def frames(self, start: int, stop: int | None = None) -> "Detections":
        return Detections(*(field[start:stop] for field in self))


def joined(parts: Sequence[Detections]) -> Detections:
    if len(parts) == 1:
        return parts[0]
    widest = max(part.states.shape[1] for part in parts)

    def padded(part: Detections) -> Detections:
        more = widest - part.states.shape[1]
        return part._replace(states=F.pad(part.states, [0, 0, 0, more]), areas=F.pad(part.areas, [0, more]))

    return Detections(*map(torch.cat, zip(*map(padded, parts), strict=True)))


def band_weights(boxes: Tensor, centres: Tensor) -> Tensor:
    """Return `(n, BANDS, N)`: how much each cell lies in each band of its own box. Both are as in `CellVotes`."""
    _, top, _, bottom = boxes.split(1, 1)
    middles = torch.linspace(0.5 / BANDS, 1 - 0.5 / BANDS, BANDS, device=boxes.device)[:, None]
    depth = (centres[:, 1:2] - top) / (bottom - top)
    return (1 - BANDS * (depth - middles).abs_()).nan_to_num_().clamp_(min=0.02)


def cell_values(votes: CellVotes, frames: Tensor, saliency: Tensor, flow: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return each cell's box and its expected IoU, and the `(n, ., h * w)` values whose sums `states_of` takes."""
    boxes, quality = votes.best()
    planes = torch.cat([frames, saliency[:, None], torch.ones_like(saliency)[:, None]], 1).mul_(votes.masks[:, None])
    colours, marked = F.avg_pool2d(planes, CELL, ceil_mode=True).flatten(2).split([3, 2], 1)
    area = marked[:, 1:]
    weights = quality.square() * area
    voted = [boxes, votes.boxes[1], flow.flatten(2), quality, votes.quality[1].sigmoid(), votes.embeddings]
    banded = band_weights(boxes, votes.centres)[:, :, None] * torch.cat([colours, area], 1)[:, None]
    return boxes, quality, torch.cat([torch.cat(voted, 1) * weights, weights, marked, banded.flatten(1, 2)], 1)


def band_colours(sums: Tensor) -> Tensor:
    """Return the `colours` of `State`, from the `(n, D, 4 * BANDS)` sums of red, green, blue and area in each band."""
    rgb, areas = sums.unflatten(2, [BANDS, 4]).split([3, 1], 3)
    logs = (rgb / (areas + 1e-9) + 10).log_()
    return torch.lerp(logs.mean(3, keepdim=True), logs, 7).flatten(2) / 3**0.5  # Hue says more than brightness.


def states_of(sums: Tensor, size: Sequence[int]) -> tuple[Tensor, Tensor]:
    """Return `(n, D, .)` states and `(n, D)` areas, from the sums of `cell_values` in frames of `size` cells."""
    weighted, weights, saliency, area, banded, _ = sums.split([14 + EMBEDDING, 1, 1, 1, 4 * BANDS, 3], 2)
    means = (weighted / (weights + 1e-12)).split([2, 2, 2, 2, 2, 2, 1, 1, EMBEDDING], 2)
    low, high, blob_low, blob_high, ahead, behind, quality, blob_quality, embedding = means
    extent, (right, bottom) = (high - low).clamp_(min=1 / CELL), high.split(1, 2)

    sureness = torch.cat([quality, blob_quality, saliency / (area + 1e-9)], 2)
    to_edge = torch.cat([low, size[1] - right, size[0] - bottom], 2).amin(2, keepdim=True)
    blob_reach = torch.cat([(low - blob_low) / extent, (blob_high - high) / extent], 2)
    traits = [3 * sureness - 2, (area + 1e-3).log_() / 2 - 1, to_edge.asinh_() / 2, blob_reach.asinh_()]
    unknown = torch.zeros_like(area)
    state = State(
        frame=unknown,
        time=unknown,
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
    """Runs a `detector`, and groups the cells whose votes agree."""

    MOST_OBJECTS = 1024  # In one frame.
    AGREEMENT = 0.6  # A vote belongs to a better one if their IoU is this share of the IoU that it expects to have.
    UNCHANGED = 0.6  # A frame is a repeat if its objects differ from the last by less than this, in levels of 255.

    def __init__(self, detector: Detector) -> None:
        super().__init__()
        self.detector = detector

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        planes = [chunk.rows[name] for name in ("frames", "saliency", "flow")]
        votes = self.detector(*planes)
        boxes, quality, values = cell_values(votes, *planes)
        scores = quality.view_as(votes.is_marked) * votes.is_marked
        labels = group_boxes(boxes, scores.flatten(1), self.AGREEMENT, self.MOST_OBJECTS).view_as(scores)
        sums = region_sums(values.unflatten(2, labels.shape[1:]), labels, self.MOST_OBJECTS)
        return {"masks": votes.masks, "labels": labels, "sums": sums, "embeddings": votes.embeddings.mT.half()}

    def repeats(self, frames: Tensor, last: Tensor | None, marked: Tensor) -> Tensor:
        green = frames[:, 1, ::CELL, ::CELL].float()
        before = 255 + green[:1] if last is None else last[:, 1, ::CELL, ::CELL]
        return ((green.diff(dim=0, prepend=before).abs_() - self.UNCHANGED) * marked).sum([1, 2]) < 0

    def forward(
        self, frames: Tensor, saliency: Tensor, flow: Tensor, camera: Tensor, last: Tensor | None
    ) -> Detections:
        """Take what `Detector` does, the `camera` in cells, and the frame before the first if there is one."""
        rows = {"frames": frames, "saliency": saliency, "flow": flow}
        found = self.in_chunks(Chunk(rows, {}, []), 1, saliency.shape[1] * saliency.shape[2])
        labels = found["labels"]
        states, areas = states_of(found["sums"][:, : max(int(labels.max()) + 1, LEAST_WIDTH)], labels.shape[1:])
        is_repeat = self.repeats(frames, last, labels >= 0)
        return Detections(found["masks"], labels, found["embeddings"], states, areas, camera, is_repeat)
