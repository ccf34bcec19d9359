"""RGB to the planes that a video encoder takes, on the device: BT.709 in the limited range."""

from typing import NamedTuple

import torch
from torch import Tensor

from torchsal.io.colour.yuv import LUMA_WEIGHTS
from torchsal.runtime.chunks import Chunked, map_chunks

BT709_MATRIX = 1  # FFmpeg's code for the BT.709 colour matrix.
RED, BLUE = LUMA_WEIGHTS[BT709_MATRIX]
LUMA = RED, 1 - RED - BLUE, BLUE
# The weights of red, green and blue in each plane, for 8 bits, and its level for black.
PLANES = {
    "y": ([weight * 219 / 255 for weight in LUMA], 16),
    "u": ([(unit - weight) / (1 - BLUE) * 112 / 255 for unit, weight in zip((0, 0, 1), LUMA, strict=True)], 128),
    "v": ([(unit - weight) / (1 - RED) * 112 / 255 for unit, weight in zip((1, 0, 0), LUMA, strict=True)], 128),
}


class PlaneLayout(NamedTuple):
    """What an encoder takes.

    Attributes:
        size: the height and width. A smaller picture repeats its last row and column.
        subsampled: whether chroma has half the height and width.
        bits: 8 for planes of uint8, or 10 for planes of int16.
        interlaced: whether even and odd rows are two fields, each with chroma of its own.
    """

    size: tuple[int, int]
    subsampled: bool
    bits: int
    interlaced: bool


def round_to_uint8(levels: Tensor) -> Tensor:
    """Round floats from 0 to 255, which it may overwrite."""
    return levels.round_().to(torch.int16).to(torch.uint8)  # A CPU is slow to go from floats straight to bytes.


def _pad_edges(pictures: Tensor, height: int, width: int) -> Tensor:
    for axis, length in ((2, height), (3, width)):
        if (lacking := length - pictures.shape[axis]) > 0:
            pictures = torch.cat([pictures, *[pictures.narrow(axis, -1, 1)] * lacking], axis)
    return pictures


class RGBToYUV(Chunked):
    """Converts pictures for an encoder that takes this `layout`."""

    def __init__(self, layout: PlaneLayout) -> None:
        super().__init__()
        self.layout = layout

    def plane(self, name: str, colours: Tensor, summed: int = 1) -> Tensor:
        """Return one of `PLANES` for `(n, 3, h, w)` floats, each of which is the sum of `summed` pixels."""
        (weights, black), level = PLANES[name], 2 ** (self.layout.bits - 8)
        red, green, blue = (weight * level / summed for weight in weights)
        mixed = colours[:, 0].mul(red).add_(colours[:, 1], alpha=green).add_(colours[:, 2], alpha=blue)
        mixed += black * level
        return round_to_uint8(mixed) if level == 1 else mixed.round_().to(torch.int16)

    def convert(self, pictures: Tensor) -> list[Tensor]:
        pictures, (height, width) = _pad_edges(pictures, *self.layout.size), self.layout.size
        colours = pictures[:, :3].float()
        planes, summed = [self.plane("y", colours)], 1
        if self.layout.subsampled:
            rows = _pad_edges(colours, height + height % 2, width + width % 2)
            rows = rows.unflatten(2, [-1, 2, 2 if self.layout.interlaced else 1])
            columns = (rows[:, :, :, 0] + rows[:, :, :, 1]).flatten(2, 3)
            colours, summed = columns[..., 0::2] + columns[..., 1::2], 4
        planes += [self.plane(name, colours, summed) for name in "uv"]
        if pictures.shape[1] == 4:
            alpha, top = pictures[:, 3], 2**self.layout.bits - 1
            planes.append(alpha if top == 255 else alpha.mul(top / 255).round_().to(torch.int16))
        return planes

    def forward(self, pictures: Tensor) -> list[Tensor]:
        """Return `(n, h, w)` Y, U and V for `(n, 3, H, W)` uint8 RGB, and alpha too for RGBA."""
        area = pictures.shape[2] * pictures.shape[3]
        return map_chunks(self.convert, pictures, size=self.frames_at_once(pictures, 1, area))
