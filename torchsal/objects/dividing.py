"""From ids at the working size to those of full-size pixels, and each object's box."""

import numpy as np
import torch
from torch import Tensor

from ..ops import region_bounds, region_sums
from ..ops.grids import labels_at
from ..result import Seen
from ..runtime.chunks import Chunk, Chunked
from ..runtime.transfer import send
from ..vision.boxes import box_overlaps
from ..vision.frames import input_cost
from .identities import IdMaps


class InstanceMasks(Chunked):
    """Divide full-size masks among their objects. What lies on none of them gets no id."""

    PLAIN = 0.9  # An object is in plain sight if the box of its pixels has this IoU with the detector's.
    STEADY = 0.5  # A smoothed box with a lower IoU with the detector's has cut a corner of a fast turn.
    LEAST_AREA = 4.0  # An object's confidence is the `map_confidence`, with this least area, on and around it.
    BANDS = 16  # A frame is counted in about this many parts, or one thread of a GPU would count a whole object.

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        masks, count = chunk.rows["masks"], chunk.sizes[0]
        frames, height, width = masks.shape
        both = labels_at(chunk.rows["both"].flatten(0, 1), height, width)
        ids, columns = both.view(frames, 2, height, width).unbind(1)
        ids, columns = torch.where(masks, ids, 0), torch.where(masks, columns, -1)
        band = max(rows for rows in range(1, height // self.BANDS + 2) if height % rows == 0)
        banded = columns.view(-1, band, width)
        sums = region_sums(banded[:, None].view(torch.float32), banded, count)  # Only its counts are read.
        return {"ids": ids, "bounds": region_bounds(columns, count), "areas": sums[..., -1].view(frames, -1, count)}

    def completed(self, visible: Tensor, whole: Tensor) -> Tensor:
        """Return `(n, k, 4)` boxes, from those around the pixels and the `(n, k, 2, 4)` `whole` ones.

        The first are exact for an object in plain sight. They are far off where it is partly hidden or has a shadow.
        """
        found, smoothed = whole.unbind(2)
        of_visible, of_smoothed = box_overlaps(torch.stack([visible, smoothed]), found)
        is_plain, is_steady = (of_visible > self.PLAIN) | (found[..., 2] == 0), of_smoothed > self.STEADY
        return torch.where(is_plain[..., None], visible, torch.where(is_steady[..., None], smoothed, found).round())

    def forward(self, found: IdMaps, saliency: Tensor, masks: Tensor) -> tuple[Tensor, Seen]:
        """Return `(n, H, W)` ids, and `Seen` with a leading `n`, where a row of area 0 is padding.

        `saliency` has the size of what was `found`, which has an object or more.
        """
        count, largest = len(found.numbers), found.numbers[-1]
        table = np.full(largest + 1 + count, -1, np.int32)
        table[found.numbers], table[largest + 1 :] = range(count), found.numbers
        columns, numbers = send(table, masks.device).split([largest + 1, count])
        small = columns.index_select(0, found.ids.flatten()).view(found.ids.shape)
        rows = {"masks": masks, "both": torch.stack([found.ids, small], 1)}
        own = self.in_chunks(Chunk(rows, {}, [count]), 1, input_cost(masks))
        areas, (first, last) = own["areas"].sum(1, dtype=torch.long), own["bounds"].chunk(2, 2)
        there = areas > 0
        squares, sums, *_ = region_sums(torch.stack([saliency.square(), saliency], 1), small, count).unbind(2)
        sides = masks.new_full([2], masks.shape[2], dtype=torch.float32)
        sides[1] = masks.shape[1]
        boxes = self.completed(torch.cat([first, last + 1], 2).float(), found.boxes * sides.repeat(2))
        confidence = squares / (sums + self.LEAST_AREA) * there
        return own["ids"], Seen(numbers.expand(len(masks), -1), boxes * there[..., None], areas, confidence)
