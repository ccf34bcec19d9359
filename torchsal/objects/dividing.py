"""From ids at the working size to those of full-size pixels, and each object's box."""

import numpy as np
import torch
from torch import Tensor

from ..ops import region_bounds, region_sums
from ..ops.grids import labels_at
from ..result import Seen
from ..runtime.chunks import Chunk, Chunked
from ..runtime.crossing import send
from ..vision.frames import input_cost
from .tracking import IdMaps


class Dividing(Chunked):
    """Divide full-size masks among their objects. What lies on none of them gets no id."""

    LEAST_AREA = 4.0  # An object's confidence is the `crispness`, with this least area, on and around it.
    BANDS = (
        16  # A frame's rows are counted in about this many parts, or one thread of a GPU would count a whole object.
    )

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        masks, count = chunk.rows["masks"], chunk.sizes[0]
        frames, height, width = masks.shape
        ids, columns = (
            labels_at(chunk.rows["both"].flatten(0, 1), height, width).view(frames, 2, height, width).unbind(1)
        )
        ids, columns = torch.where(masks, ids, 0), torch.where(masks, columns, -1)
        band = max(rows for rows in range(1, height // self.BANDS + 2) if height % rows == 0)
        banded = columns.view(-1, band, width)
        sums = region_sums(banded[:, None].view(torch.float32), banded, count)  # Only its counts are read.
        return {"ids": ids, "bounds": region_bounds(columns, count), "areas": sums[..., -1].view(frames, -1, count)}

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
        boxes = (torch.cat([first, last + 1], 2) * there[..., None]).float()
        return own["ids"], Seen(
            numbers.expand(len(masks), -1), boxes, areas, squares / (sums + self.LEAST_AREA) * there
        )


def around_all(seen: Seen) -> Tensor:
    """Return the `(n, 4)` box around all the objects of each frame, or zeros."""
    low, high = seen.boxes.chunk(2, 2)
    lowest = low.masked_fill(seen.areas[..., None] == 0, torch.inf).amin(1).nan_to_num_(posinf=0)
    return torch.cat([lowest, high.amax(1)], 1)
