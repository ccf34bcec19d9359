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
        masks, saliency, count = chunk.rows["masks"], chunk.rows["saliency"], chunk.sizes[0]
        (frames, height, width), small = masks.shape, chunk.whole["columns"][chunk.rows["ids"]]
        columns = labels_at(small, height, width).masked_fill_(~masks, -1)
        band = max(rows for rows in range(1, height // self.BANDS + 2) if height % rows == 0)
        banded = columns.view(-1, band, width)
        areas = region_sums(banded[:, None].view(torch.float32), banded, count)[..., -1]  # Only the counts are read.
        areas = areas.view(frames, -1, count).sum(1, dtype=torch.long)
        there, (first, last) = areas > 0, region_bounds(columns, count).chunk(2, 2)
        squares, sums = region_sums(torch.stack([saliency.square(), saliency], 1), small, count)[..., :2].unbind(2)
        return {
            "ids": labels_at(chunk.rows["ids"], height, width).mul_(masks),
            "boxes": (torch.cat([first, last + 1], 2) * there[..., None]).float(),
            "areas": areas,
            "confidence": squares / (sums + self.LEAST_AREA) * there,
        }

    def forward(self, found: IdMaps, saliency: Tensor, masks: Tensor) -> tuple[Tensor, Seen]:
        """Return `(n, H, W)` ids, and `Seen` with a leading `n`, where a row of area 0 is padding.

        `saliency` has the size of what was `found`, which has an object or more.
        """
        count, largest = len(found.numbers), found.numbers[-1]
        table = np.full(largest + 1 + count, -1, np.int32)
        table[found.numbers], table[largest + 1 :] = range(count), found.numbers
        columns, numbers = send(table, masks.device).split([largest + 1, count])
        rows = {"masks": masks, "ids": found.ids, "saliency": saliency}
        own = self.in_chunks(Chunk(rows, {"columns": columns}, [count]), 1, input_cost(masks))
        return own["ids"], Seen(numbers.expand(len(masks), -1), own["boxes"], own["areas"], own["confidence"])
