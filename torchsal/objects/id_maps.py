"""Maps of ids, and the size that an object needs to get one."""

from typing import NamedTuple

from torch import Tensor


class IdMaps(NamedTuple):
    """The objects of `n` frames.

    Attributes:
        ids: `(n, H, W)` int32 at the working size, on each object and just around it.
        unique_ids: the `k` ids that occur, in rising order.
        boxes: `(n, k, 2, 4)` as `amodal_boxes` gives them, in shares of the frame's width and height.
    """

    ids: Tensor
    unique_ids: list[int]
    boxes: Tensor

    def slice_frames(self, start: int, stop: int) -> "IdMaps":
        if stop - start == len(self.ids):
            return self
        return IdMaps(self.ids[start:stop], self.unique_ids, self.boxes[start:stop])


class MinimumSize(NamedTuple):
    """An object gets an id if a `side` of its box reaches this many cells, and it lasts this many `frames`."""

    side: float = 0.0
    frames: int = 0
