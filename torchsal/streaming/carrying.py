"""A tracker's result for a frame that it does not analyse."""

import torch
from torch import Tensor

from ..fusion.weights import shipped_interpolation
from ..longterm.filling import GapFilling
from ..online.boxes import tighten_box
from ..ops import resize
from ..runtime.stage import Stage
from ..vision.estimates import Estimate, estimate_from_result
from ..vision.frames import ExposureGain, Footage, ResizeClips, even_working_size
from ..vision.upsampling import result_from_saliency, upsample_to_frames


class CarryForward(Stage):
    """Carry the estimate of the last analysed frame along the flow, at the working size for this `short_side`."""

    def __init__(self, short_side: int) -> None:
        super().__init__()
        self.short_side = short_side
        self.resize, self.brighten, self.filling = ResizeClips(), ExposureGain(), GapFilling(shipped_interpolation())

    def forward(self, analysed: Tensor, estimate: Estimate, frame: Tensor) -> Estimate:
        """Return the estimate of a `(1, 3, H, W)` `frame`, from the `analysed` frame and its full-size `estimate`.

        That estimate's box is the latest frame's. The new one holds the mask in and near it.
        """
        assert estimate.boxes is not None
        clips, size = (
            torch.stack([analysed, frame], 1),
            even_working_size(frame.shape[2], frame.shape[3], self.short_side),
        )
        guide = self.resize(clips, *size, estimate.saliency)
        footage, maps = Footage(clips, guide, self.brighten.gains(guide)), resize(estimate.saliency[None], *size)
        maps, confidence, _ = self.filling(footage, maps, estimate.confidence[None], 2)
        saliency = upsample_to_frames(maps[:, 1], guide[:, 1], frame, estimate.rect)
        result = result_from_saliency(saliency, confidence[:, 1])
        return estimate_from_result(result._replace(boxes=tighten_box(estimate.boxes[0], result.mask[0])[None]))
