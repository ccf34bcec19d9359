"""From ids at the working size to full-size ids, with each object's box, area and confidence."""

import numpy as np
import torch
from torch import Tensor

from ..ops import region_sums, split_masks
from ..result import ObjectTable
from ..runtime.stage import Stage
from ..runtime.transfer import send
from ..vision.boxes import box_ious
from .association.model import IdMaps


class InstanceMasks(Stage):
    """Divides full-size masks among their objects. A pixel that lies on no object gets no id."""

    VISIBLE_IOU = 0.9  # An object is fully visible if the box of its pixels has this IoU with the detector's.
    SMOOTHED_IOU = 0.5  # A smoothed box with a lower IoU with the detector's has cut a corner, and is not used.
    MIN_AREA = 4.0  # An object's confidence is the `map_confidence` on and around it, with this least area in pixels.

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
        ids, extents = split_masks(masks, columns, numbers)

        first, last, areas = extents[..., :2], extents[..., 2:4], extents[..., 4].long()
        is_present = areas > 0
        squares, sums, *_ = region_sums(torch.stack([saliency.square(), saliency], 1), columns, count).unbind(2)
        sides = masks.new_full([2], masks.shape[2], dtype=torch.float32)
        sides[1] = masks.shape[1]
        boxes = self.choose_boxes(torch.cat([first, last + 1], 2).float(), id_maps.boxes * sides.repeat(2))
        confidence = squares / (sums + self.MIN_AREA) * is_present
        return ids, ObjectTable(numbers.expand(len(masks), -1), boxes * is_present[..., None], areas, confidence)
