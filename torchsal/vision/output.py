"""From maps at the working size to results at the input's."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.upsample import Upsample
from ..result import Result, mask_boxes
from .frames import readable
from .stage import Stage


class FullSize(Stage):
    """Upsample maps along the edges of the input's frames."""

    def __init__(self) -> None:
        super().__init__()
        self.upsample = Upsample()

    def forward(self, maps: Tensor, guide: Tensor, frames: Tensor, box: list[int]) -> Tensor:
        """Take `(B, h, w)` maps of `guide`, which shows the top, bottom, left and right `box` of `frames`."""
        top, bottom, left, right = box
        picture = readable(frames[:, :, top:bottom, left:right], maps)
        large = self.upsample(maps, guide, picture)
        if picture.shape != frames.shape:
            large = F.pad(large, [left, frames.shape[3] - right, top, frames.shape[2] - bottom])
        return large


def result_of(saliency: Tensor, confidence: Tensor) -> Result:
    """Complete `(T, H, W)` saliency with its masks, where it passes one half, and their boxes."""
    mask = saliency > 0.5
    return Result(saliency, mask, mask_boxes(mask).to(saliency.dtype), confidence)


def s_curve(values: Tensor, level: Tensor, width: float) -> Tensor:
    """A sigmoid of `width` at `level`, scaled to take 0 to 0 and 1 to 1."""
    low, high = torch.sigmoid(-level / width), torch.sigmoid((1 - level) / width)
    return (torch.sigmoid((values - level) / width) - low) / (high - low)
