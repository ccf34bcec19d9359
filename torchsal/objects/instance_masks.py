"""From ids at the working size to full-size ids, with each object's box, area and confidence."""

from functools import partial

import numpy as np
import torch
from torch import Tensor

from ..ops import region_bounds, region_sums
from ..ops.grids import labels_at
from ..result import ObjectTable
from ..runtime.chunks import Chunked, map_chunks
from ..runtime.transfer import send
from ..vision.boxes import box_ious
from ..vision.frames import chunk_cost
from .association.model import IdMaps


class InstanceMasks(Chunked):
    """Divides full-size masks among their objects. A pixel that lies on no object gets no id."""

    VISIBLE_IOU = 0.9  # An object is fully visible if the box of its pixels has this IoU with the detector's.
    SMOOTHED_IOU = 0.5  # A smoothed box with a lower IoU with the detector's has cut a corner, and is not used.
    MIN_AREA = 4.0  # An object's confidence is the `map_confidence` on and around it, with this least area in pixels.
    BANDS = 16  # A frame is counted in about this many parts, or one thread of a GPU would count a whole object.

    def divide(self, masks: Tensor, labels: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Divide `(n, H, W)` masks by `(n, 2, h, w)` labels: each pixel's id, and its index among `count` objects.

        Returns the `(n, H, W)` ids, the `(n, count, 4)` bounds, and the `(n, ., count)` areas in each band.
        """
        length, height, width = masks.shape
        inside = masks.int()  # A product of integers is several times faster on a CPU than `where`.
        ids = labels_at(labels[:, 0], height, width).mul_(inside)
        columns = labels_at(labels[:, 1] + 1, height, width).mul_(inside).sub_(1)
        band_height = max(rows for rows in range(1, height // self.BANDS + 2) if height % rows == 0)
        bands = columns.view(-1, band_height, width)
        sums = region_sums(bands[:, None].view(torch.float32), bands, count)  # Only its counts are read.
        return ids, region_bounds(columns, count), sums[..., -1].view(length, -1, count)

    def choose_boxes(self, visible: Tensor, amodal: Tensor) -> Tensor:
        """Return `(n, k, 4)` boxes, from those around the `visible` pixels and the `(n, k, 2, 4)` `amodal` ones.

        The first are exact for an object in plain sight. They are far off where it is partly hidden or has a shadow.
        """
        detected, smoothed = amodal.unbind(2)
        visible_iou, smoothed_iou = box_ious(torch.stack([visible, smoothed]), detected)
        use_visible = (visible_iou > self.VISIBLE_IOU) | (detected[..., 2] == 0)
        amodal = torch.where((smoothed_iou > self.SMOOTHED_IOU)[..., None], smoothed, detected).round()
        return torch.where(use_visible[..., None], visible, amodal)

    def forward(self, id_maps: IdMaps, saliency: Tensor, masks: Tensor) -> tuple[Tensor, ObjectTable]:
        """Return the ids for `(n, H, W)` masks, and `ObjectTable` with a leading `n`, where a row of area 0 is padding.

        `id_maps` must hold at least one object, and `saliency` has their size.
        """
        count, largest = len(id_maps.unique_ids), id_maps.unique_ids[-1]
        table = np.full(largest + 1 + count, -1, np.int32)  # One upload holds each id's column, and each column's id.
        table[id_maps.unique_ids], table[largest + 1 :] = range(count), id_maps.unique_ids
        id_columns, numbers = send(table, masks.device).split([largest + 1, count])
        columns = id_columns.index_select(0, id_maps.ids.flatten()).view(id_maps.ids.shape)
        labels, size = torch.stack([id_maps.ids, columns], 1), self.frames_at_once(masks, 1, chunk_cost(masks))
        ids, bounds, areas = map_chunks(partial(self.divide, count=count), masks, labels, size=size)

        areas, (first, last) = areas.sum(1, dtype=torch.long), bounds.chunk(2, 2)
        is_present = areas > 0
        squares, sums, *_ = region_sums(torch.stack([saliency.square(), saliency], 1), columns, count).unbind(2)
        sides = masks.new_full([2], masks.shape[2], dtype=torch.float32)
        sides[1] = masks.shape[1]
        boxes = self.choose_boxes(torch.cat([first, last + 1], 2).float(), id_maps.boxes * sides.repeat(2))
        confidence = squares / (sums + self.MIN_AREA) * is_present
        return ids, ObjectTable(numbers.expand(len(masks), -1), boxes * is_present[..., None], areas, confidence)
