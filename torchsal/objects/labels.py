"""From the ids of pieces to those of pixels."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import domain_transform, region_bounds, region_sums
from ..ops.grids import labels_at
from ..result import Seen
from ..runtime.chunks import Chunk, Chunked
from ..runtime.crossing import send
from ..vision.batched import grow
from ..vision.frames import input_cost
from ..vision.superpixels import paint
from .looks import apart
from .pieces import Pieces


class Labels(NamedTuple):
    """The objects of `n` frames, up to `K` in each, at the working size.

    Attributes:
        slots: `(n, H, W)` int32. Object `k`, from 0, has `1 + k` on and around itself, and `1 + K + k` wherever else
            it is the nearest: a speck there gets its id, and does not widen its box. All is 0 if there is no object.
        numbers: `(n, K)` int32, their ids, padded with 0.
    """

    slots: Tensor
    numbers: Tensor

    def firm_ids(self) -> Tensor:
        """Return `(n, H, W)`: the ids on and around the objects, and 0 elsewhere."""
        return paint(F.pad(self.numbers, [1, self.numbers.shape[1]]), self.slots)

    def nearest_ids(self) -> Tensor:
        """Return `(n, H, W)`: the id of the object that is nearest to each pixel."""
        return paint(F.pad(self.numbers.repeat(1, 2), [1, 0]), self.slots)


def _stacked(tables: list[np.ndarray], device: torch.device) -> Tensor:
    """Pad `tables` with zeros to one shape, and return them as int32."""
    stack = np.zeros((len(tables), *np.max([table.shape for table in tables], 0)), np.int32)
    for padded, table in zip(stack, tables, strict=True):
        padded[tuple(map(slice, table.shape))] = table
    return send(stack, device)


def _rivals(blobs: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """Return a row for each piece: the slots that share its blob, padded with 0, or none if it has the blob alone."""
    pairs = np.unique(np.column_stack([blobs, slots]), axis=0)
    ranks = np.arange(len(pairs)) - np.searchsorted(pairs[:, 0], pairs[:, 0])
    if not ranks.any():
        return np.zeros((len(blobs), 0), np.int32)
    table = np.zeros((blobs.max() + 1, ranks.max() + 1), np.int32)
    table[pairs[:, 0], ranks] = pairs[:, 1]
    return (table * (table[:, 1:2] > 0))[blobs]


class Labelling(Chunked):
    """Paint the pieces' ids, and move the borders between objects that share a blob onto the frame's edges."""

    SMOOTHING = (0.05, 0.5)  # Of their claims: the width in short sides, and the change in colour that stops it.
    RIM = 2  # An object is firm this many pixels around its pieces.
    ROWS = 12  # Of the grid that says which piece is nearest elsewhere.

    def nearest(self, pieces: Pieces, slots: np.ndarray, size: torch.Size) -> np.ndarray:
        """Return the slot of the piece that is nearest to each cell of the grid."""
        columns = max(round(self.ROWS * size[1] / size[0]), 1)
        if not len(slots):
            return np.zeros((self.ROWS, columns))
        ys, xs = np.mgrid[: self.ROWS, :columns] + 0.5
        cells = np.column_stack([xs.ravel() / columns, ys.ravel() / self.ROWS]) * pieces.frame
        return slots[apart(cells, pieces.places).argmin(1)].reshape(self.ROWS, columns)

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        rows = chunk.rows
        pieces = rows["pieces"] + 1
        slots = paint(rows["slots"], pieces)
        if rows["rivals"].shape[2] > 0:
            rivals = paint(rows["rivals"].mT, pieces[:, None].expand(-1, rows["rivals"].shape[2], -1, -1))
            claims = ((rivals == slots[:, None]) & (rivals > 0)).float()
            rank = domain_transform(claims, rows["frames"] / 255, *self.SMOOTHING, passes=1).max(1, keepdim=True)[1]
            chosen = rivals.gather(1, rank)[:, 0]
            slots = torch.where(chosen > 0, chosen, slots)
        found = slots[:, None].float()
        for _ in range(self.RIM):
            found = torch.where(found > 0, found, grow(found))
        slots = found[:, 0].int()
        return {"slots": torch.where(slots > 0, slots, labels_at(rows["nearest"], slots.shape[1], slots.shape[2]))}

    def forward(self, frames: Tensor, numbers: Tensor, pieces: list[Pieces], ids: list[np.ndarray]) -> Labels:
        """Take `(n, 3, H, W)` uint8 frames, each pixel's piece, and each piece's id, which is negative for a speck."""
        found = [np.unique(np.abs(some), return_inverse=True) for some in ids]
        objects = max(len(names) for names, _ in found)
        tables: dict[str, list[np.ndarray]] = {"slots": [], "rivals": [], "nearest": []}
        for own, some, (_, places) in zip(pieces, ids, found, strict=True):
            slots = 1 + places + objects * (some < 0)
            tables["slots"].append(np.append(0, slots))
            tables["rivals"].append(np.pad(_rivals(own.blobs, slots), [(1, 0), (0, 0)]))
            tables["nearest"].append(self.nearest(own, 1 + objects + places, numbers.shape[1:]))
        rows = {"pieces": numbers, "frames": frames} | {
            name: _stacked(some, frames.device) for name, some in tables.items()
        }
        painted = self.in_chunks(Chunk(rows, {}, []), 1, numbers[0].numel())
        return Labels(painted["slots"], _stacked([names for names, _ in found], frames.device))


class Dividing(Chunked):
    """Divide full-size masks among their objects."""

    LEAST_AREA = 4.0  # An object's confidence is the `crispness`, with this least area, on and around it.

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        masks, labels = chunk.rows["masks"], Labels(chunk.rows["slots"], chunk.rows["numbers"])
        saliency, count, size = chunk.rows["saliency"], labels.numbers.shape[1], masks.shape[1:]
        slots = labels_at(labels.slots, *size).mul_(masks) - 1
        firm, specks = region_bounds(slots, 2 * count).unflatten(1, [2, count]).unbind(1)
        first, last = torch.where(firm[..., 2:3] >= 0, firm, specks).split(2, 2)
        rows = slots.view(-1, 1, size[1])  # Each by itself, or one thread of a GPU would count a whole object.
        areas = region_sums(masks.float().view(-1, 1, 1, size[1]), rows, 2 * count)[..., -1]
        areas = areas.long().view(len(masks), -1, 2, count).sum([1, 2])
        sums = region_sums(torch.stack([saliency.square(), saliency], 1), labels.slots - 1, count)
        return {
            "ids": labels_at(labels.nearest_ids(), *size).mul_(masks),
            "boxes": (torch.cat([first, last + 1], 2) * (areas > 0)[..., None]).to(saliency.dtype),
            "areas": areas,
            "confidence": sums[..., 0] / (sums[..., 1] + self.LEAST_AREA) * (areas > 0),
        }

    def forward(self, labels: Labels, saliency: Tensor, masks: Tensor) -> tuple[Tensor, Seen]:
        """Return `(n, H, W)` ids, and `Seen` with a leading `n`, where a row of area 0 is padding.

        `saliency` has the size of `labels`.
        """
        rows = {"masks": masks, "slots": labels.slots, "numbers": labels.numbers, "saliency": saliency}
        found = self.in_chunks(Chunk(rows, {}, []), 1, input_cost(masks))
        return found["ids"], Seen(labels.numbers, found["boxes"], found["areas"], found["confidence"])
