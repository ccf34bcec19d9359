"""From estimates at the working size to full-size results, without ids."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor

from ..hints import Hint, unignored_mask
from ..result import ObjectTable, Result, mask_boxes
from ..runtime.settings import ModelSettings
from ..runtime.stage import Stage
from ..vision.estimates import Estimate, WorkingCopies, batch_length, even_spans, upsample_estimate
from ..vision.frames import even_working_size
from ..vision.letterbox import CropRect
from ..vision.motion import flow_over_frame
from ..vision.upsampling import ResultUpsampler
from .batches import TrackedBatch


def replace_mask(result: Result, mask: Tensor) -> Result:
    """Return `result` with another `mask`, and a box around that in the frames where it differs."""
    unchanged = (mask == result.mask).flatten(1).all(1, keepdim=True)
    boxes = torch.where(unchanged, result.boxes, mask_boxes(mask).to(result.boxes))
    return Result(result.saliency, mask, boxes, result.confidence * mask.flatten(1).any(1))


class ResultBuilder(Stage):
    """Divides estimates into batches, upsamples them, and clears what hints say to ignore. `ObjectFinder` adds ids.

    The `hints` must have been checked against `size`, the height and width of the frames.

    Attributes:
        unignored: `(H, W)` bool, the part of the frames that is not ignored, if any is.
        grid: the working size of a whole frame.
        batch_size: the most frames that are brought to full size at once.
        copies: makes the estimates' `frames`, if they need any.
        delay: the number of frames that wait for later ones.
        needs_refinement: whether the model's refinement affects the result.
    """

    def __init__(self, settings: ModelSettings, hints: list[Hint], size: Sequence[int], device: torch.device) -> None:
        super().__init__()
        self.size, self.frame_rect = (size[0], size[1]), CropRect(0, size[0], 0, size[1])
        self.unignored = unignored_mask(hints, size, device)
        self.grid = torch.Size(even_working_size(size[0], size[1], settings.short_side))
        self.batch_size = batch_length(settings.chunk_size, size, device)
        self.copies: WorkingCopies | None = None
        self.delay, self.needs_refinement = 0, True
        self.upsampler = ResultUpsampler()
        settings.apply(self)

    def start(self) -> Any:
        return None

    def split(self, estimate: Estimate) -> list[TrackedBatch]:
        """Return the settled frames of an estimate as batches without ids."""
        spans = even_spans(estimate.settled, self.batch_size)
        return [TrackedBatch(estimate.rows(start, stop), None, None) for start, stop in spans]

    def step(self, state: Any, estimate: Estimate | None, last: bool = False) -> tuple[Any, Iterable[TrackedBatch]]:
        """Take the next estimate, or None if the source pauses or ends. With `last`, the clip ends here.

        Returns the state, and the batches that are due. Read them all before the next step.
        """
        if estimate is None:
            return state, []
        if estimate.flow is not None:
            flow, camera = flow_over_frame(estimate, self.frame_rect, self.grid)
            estimate = estimate._replace(flow=None, backward_flow=flow[:, 1].clone(), camera=camera)
        return state, self.split(estimate)

    def upsample(self, batch: TrackedBatch, frames: Tensor) -> Result:
        return upsample_estimate(batch.estimate, frames, self.upsampler)

    def forward(self, batch: TrackedBatch, frames: Tensor) -> tuple[Result, Tensor | None, ObjectTable | None]:
        """Return the result for the full-size `frames`, and None in place of `ObjectFinder`'s ids and `ObjectTable`."""
        result = self.upsample(batch, frames)
        if self.unignored is not None and not batch.estimate.blank:
            result = result._replace(saliency=result.saliency * self.unignored)
            result = replace_mask(result, result.mask & self.unignored)
        return result, None, None
