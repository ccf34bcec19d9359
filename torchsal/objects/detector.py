"""The detector: each cell under the mask votes for the box of its object, and gives an embedding of that object."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..fusion.network import Convolution, UNet
from ..ops import components, region_bounds
from ..ops.grids import pixel_grid
from ..ops.track_states import EMBEDDING

CELL = 4
"""The side of a cell, in pixels of the working size. All lengths in this package are in cells."""
SINGLE_OBJECT_IOU = 0.75
"""The least predicted IoU at which a blob is taken for one object. A box around two still has about a half."""


class CellVotes(NamedTuple):
    """The detector's output for each of the `N = h * w` cells of `n` frames.

    Attributes:
        masks: `(n, H, W)` bool, where the saliency passes one half.
        is_foreground: `(n, h, w)` whether the cell holds a pixel of the mask. The other cells' votes mean nothing.
        centres: `(1, 4, N)` x and y of the cell, twice.
        boxes: two `(n, 4, N)` guesses at `x1, y1, x2, y2` around the whole object, hidden parts included. The first is
            regressed. The second is the box of the cell's blob, which is more exact if the object stands alone.
        quality: for each guess, the `(n, 1, N)` logit of its predicted IoU with the true box.
        embeddings: `(n, EMBEDDING, N)`. One points the same way in every frame of an object, and is longer if surer.
    """

    masks: Tensor
    is_foreground: Tensor
    centres: Tensor
    boxes: tuple[Tensor, Tensor]
    quality: tuple[Tensor, Tensor]
    embeddings: Tensor

    def best_boxes(self) -> tuple[Tensor, Tensor]:
        """Return the `(n, 4, N)` better guess of each cell, and its `(n, 1, N)` predicted IoU."""
        is_single = self.quality[1] > self.quality[0].clamp(min=math.log(SINGLE_OBJECT_IOU / (1 - SINGLE_OBJECT_IOU)))
        return torch.where(is_single, *self.boxes[::-1]), torch.where(is_single, *self.quality[::-1]).sigmoid_()


def cells_to_pixels(cells: Tensor, size: Sequence[int]) -> Tensor:
    """Repeat the values of `(n, h, w)` cells over their pixels, and crop the result to `size`."""
    count, height, width = cells.shape
    pixels = cells[:, :, None, :, None].expand(-1, -1, CELL, -1, CELL).reshape(count, CELL * height, CELL * width)
    return pixels[:, : size[0], : size[1]]


def cell_flow(flow: Tensor, camera: Tensor) -> Tensor:
    """Return the `(n, 4, h, w)` flow that `Detector` takes, from `flow` and `camera` as in `DetectorInputs`."""
    ground = torch.cat([camera, -camera], 1)[..., None, None]
    return (F.avg_pool2d(flow.flatten(1, 2), CELL // 2, ceil_mode=True) - ground).div_(CELL // 2)


def blob_boxes(masks: Tensor) -> tuple[Tensor, Tensor]:
    """Return which `(n, h, w)` cells hold a pixel of the `masks`, and the `(n, 4, h * w)` box of each cell's blob."""
    blobs = components(masks.int())
    cell_blobs = F.max_pool2d(blobs.float(), CELL, ceil_mode=True)
    index = cell_blobs.flatten(1).long().clamp_(min=0)[..., None].expand(-1, -1, 4)
    first, last = region_bounds(blobs, blobs[0].numel()).gather(1, index).mT.chunk(2, 1)
    return cell_blobs >= 0, torch.cat([first, last + 1], 1) / CELL


class Detector(nn.Module):
    """A U-Net from frames, saliency and flow to `CellVotes`. It has no classes."""

    WIDTHS = (24, 32, 64, 96, 96)  # The channels at the size of the cells, and after each halving.
    FEATURES = 32  # The channels from which a cell's vote is read.

    def __init__(self) -> None:
        super().__init__()
        self.patches = Convolution(4, self.WIDTHS[0], CELL, stride=CELL)
        self.patches.padding = 1
        self.unet = UNet(8, list(self.WIDTHS), self.FEATURES, "bilinear")
        self.out = Convolution(self.FEATURES, 6 + EMBEDDING, 1)

    def forward(self, frames: Tensor, saliency: Tensor, flow: Tensor) -> CellVotes:
        """Take `(n, 3, H, W)` uint8 frames with even sides, their `(n, H, W)` saliency, and their `cell_flow`."""
        pixels = saliency.new_empty([*saliency.shape, 4]).movedim(3, 1)  # Channels last is several times faster.
        pixels[:, :3], pixels[:, 3] = frames, saliency * 255
        masks = saliency > 0.5
        is_foreground, blobs = blob_boxes(masks)
        centres = pixel_grid(flow).flatten(2).repeat(1, 2, 1) + 0.5
        lengths = torch.cat([32 * flow, (blobs - centres).view_as(flow) * is_foreground[:, None]], 1)
        planes = [lengths.abs().log1p_().mul_(0.5).copysign_(lengths)]
        outputs = self.out(self.unet(planes, self.patches(pixels.sub_(128).div_(64)))).flatten(2)
        fields = outputs.float().contiguous().split([2, 2, 1, 1, EMBEDDING], 1)
        offsets, log_sizes, quality, blob_quality, embeddings = fields
        half = 4 * log_sizes.clamp(-4, 4).exp()
        regressed = torch.cat([(offsets - 1) * half, (offsets + 1) * half], 1) + centres
        return CellVotes(masks, is_foreground, centres, (regressed, blobs), (quality, blob_quality), embeddings)
