"""Measures which objects move."""

import torch
from torch import Tensor

from ..ops import resize
from ..ops.grids import labels_at
from ..result import Batch


class MotionMeter:
    """Reads, for each object of a stream at `fps`, the share of its pixels that have just changed."""

    SHORT_SIDE = 120
    LEAST_CHANGE = 0.03

    def __init__(self, fps: float) -> None:
        self.before: Tensor | None = None

    def __call__(self, batch: Batch) -> Tensor:
        """Return `(n, K)`, for the rows of `batch.seen`."""
        assert batch.ids is not None and batch.seen is not None
        if batch.blank:
            self.before = None
            return torch.zeros_like(batch.seen.confidence)
        scale = min(1, self.SHORT_SIDE / min(batch.ids.shape[1:]))
        height, width = (round(scale * side) for side in batch.ids.shape[1:])
        small = resize(batch.frames, height, width)
        earlier = torch.cat([small[:1] if self.before is None else self.before, small[:-1]])
        self.before = small[-1:]
        changed = ((small - earlier).abs().amax(1) > self.LEAST_CHANGE).flatten(1)[:, None]
        own = labels_at(batch.ids.int(), height, width).flatten(1)[:, None] == batch.seen.ids[..., None]
        return (own & changed).sum(2) / own.sum(2).clamp(min=1)
