"""From the ids of pieces to those of pixels."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import domain_transform, region_sums
from ..ops.grids import labels_at
from ..result import Seen, mask_boxes
from ..vision.batched import grow
from .looks import apart
from .pieces import Pieces


class Labels(NamedTuple):
    """The `K` objects of one frame at the working size.

    Attributes:
        slots: `(H, W)` int32. Object `k`, from 0, has `1 + k` on and around itself, and `1 + K + k` wherever else it
            is the nearest: a speck there gets its id, and does not widen its box. All is 0 if there is no object.
        numbers: `(K,)` int32, their ids.
    """

    slots: Tensor
    numbers: Tensor

    def firm_ids(self) -> Tensor:
        """Return `(H, W)`: the ids on and around the objects, and 0 elsewhere."""
        return F.pad(self.numbers, [1, len(self.numbers)])[self.slots]


def _nearest(pieces: Pieces, slots: np.ndarray, rows: int = 12) -> np.ndarray:
    """Return the slot of the piece that is nearest to each cell of a coarse grid."""
    columns = max(round(rows * pieces.frame[0] / pieces.frame[1]), 1)
    ys, xs = np.mgrid[:rows, :columns] + 0.5
    cells = np.column_stack([xs.ravel() / columns, ys.ravel() / rows]) * pieces.frame
    return slots[apart(cells, pieces.places).argmin(1)].reshape(rows, columns)


def _along_edges(
    frame: Tensor, labels: Tensor, blobs: np.ndarray, slots: np.ndarray, width: float = 0.05, edge: float = 0.5
) -> Tensor:
    """Paint the pieces' `slots`, and move the borders between objects that share a blob onto the frame's edges."""

    def painted(values: np.ndarray) -> Tensor:
        return torch.from_numpy(np.append(0, values)).to(labels.device)[labels + 1]

    pairs, pair_of = np.unique(np.column_stack([blobs, slots]), axis=0, return_inverse=True)
    ranks = np.arange(len(pairs)) - np.searchsorted(pairs[:, 0], pairs[:, 0])
    if not ranks.any():
        return painted(slots)
    table = np.zeros((blobs.max() + 2, ranks.max() + 1), np.int64)
    table[pairs[:, 0] + 1, ranks] = pairs[:, 1]
    shared = painted((ranks[pair_of.ravel()] + 1) * (table[blobs + 1, 1] > 0))
    votes = shared == torch.arange(1, table.shape[1] + 1, device=labels.device)[:, None, None]
    rank = domain_transform(votes[None].to(frame.dtype), frame, width, edge, passes=1)[0].max(0)[1]
    chosen = torch.from_numpy(table).to(labels.device)[painted(blobs + 1), rank]
    return torch.where(chosen > 0, chosen, painted(slots))


def labels_of(frame: Tensor, labels: Tensor, pieces: Pieces, ids: np.ndarray, rim: int = 2) -> Labels:
    """Take a `(1, 3, H, W)` frame, each pixel's piece, and each piece's id, which is negative for a speck."""
    numbers, slots = np.unique(np.abs(ids), return_inverse=True)
    found = torch.zeros_like(labels)
    if len(numbers):
        found = _along_edges(frame, labels, pieces.blobs, 1 + slots + len(numbers) * (ids < 0)).int()
        for _ in range(rim):
            found = torch.where(found > 0, found, grow(found))
        far = torch.from_numpy(_nearest(pieces, 1 + len(numbers) + slots)).to(found)
        found = torch.where(found > 0, found, labels_at(far[None], *found.shape)[0])
    return Labels(found, torch.from_numpy(numbers).to(found))


def _extents(slots: Tensor, count: int) -> Tensor:
    """Return the `(count, 4)` boxes around each of the `(H, W)` int64 `slots`."""
    height, width = slots.shape
    columns = slots.new_zeros(count, width, dtype=torch.uint8).scatter_(0, slots, 1)
    rows = slots.new_zeros(height, count, dtype=torch.uint8).scatter_(1, slots, 1).T
    return torch.stack(
        [columns.argmax(1), rows.argmax(1), width - columns.flip(1).argmax(1), height - rows.flip(1).argmax(1)], 1
    )


def divided(labels: Labels, saliency: Tensor, mask: Tensor, least: float = 4.0) -> tuple[Tensor, Seen]:
    """Divide a full-size `mask` among the objects. Returns `(H, W)` ids, and a row for each object that gets any.

    An object's confidence is the `crispness`, with the same `least`, of the working-size `saliency` on and around it.
    """
    count, ids = len(labels.numbers), torch.zeros_like(mask, dtype=torch.int32)
    left, top, right, bottom = mask_boxes(mask[None])[0].int().tolist()
    if count == 0 or right == 0:
        return ids, Seen(labels.numbers[:0], saliency.new_zeros(0, 4), labels.numbers[:0].long(), saliency.new_zeros(0))
    window = slice(top, bottom), slice(left, right)
    slots = (labels_at(labels.slots[None], *mask.shape)[0][window] * mask[window]).long()
    ids[window] = F.pad(labels.numbers.repeat(2), [1, 0])[slots]
    areas = torch.bincount(slots.flatten(), minlength=1 + 2 * count)[1:].view(2, count)
    boxes = _extents(slots, 1 + 2 * count)[1:].view(2, count, 4) + slots.new_tensor([left, top, left, top])
    boxes = torch.where(areas[0, :, None] > 0, boxes[0], boxes[1]).to(saliency.dtype)
    sums = region_sums(torch.stack([saliency.square(), saliency])[None], labels.slots[None], 1 + count)[0, 1:]
    rows = (labels.numbers, boxes, areas.sum(0), sums[:, 0] / (sums[:, 1] + least))
    return ids, Seen(*(field[areas.any(0)] for field in rows))
