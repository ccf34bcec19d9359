"""Planar YUV to RGB in torch, so that a GPU is sent half the bytes and the host converts nothing."""

from typing import NamedTuple

import torch
from torch import Tensor

# The weights of red and blue in luma, by the matrix's number in H.273. An untagged frame is BT.601.
LUMA_WEIGHTS = {1: (0.2126, 0.0722), 9: (0.2627, 0.0593)} | dict.fromkeys((2, 5, 6), (0.299, 0.114))


class YuvFormat(NamedTuple):
    """How a frame's three planes, stored one after the other without padding, become RGB.

    Attributes:
        size: the luma plane's height and width.
        siting: for y and x, where the first chroma sample lies, in luma pixels from the first one: 0 or 0.5.
            None along an axis on which chroma has the full size.
        bits: the bits of a sample. More than 8 take two bytes.
        matrix: a key of `LUMA_WEIGHTS`.
        full_range: whether black is 0, and not 16 of 255.
    """

    size: tuple[int, int]
    siting: tuple[float | None, float | None]
    bits: int
    matrix: int
    full_range: bool

    @property
    def chroma_size(self) -> list[int]:
        return [side if offset is None else side // 2 for side, offset in zip(self.size, self.siting, strict=True)]

    @property
    def nbytes(self) -> int:
        (height, width), (rows, columns) = self.size, self.chroma_size
        return (height * width + 2 * rows * columns) * (1 if self.bits == 8 else 2)


def _upsample_chroma(chroma: Tensor, axis: int, siting: float) -> Tensor:
    """Interpolate linearly to twice the length along `axis`."""
    length = chroma.shape[axis]
    padded = torch.cat([chroma.narrow(axis, 0, 1), chroma, chroma.narrow(axis, -1, 1)], axis)
    even = chroma.lerp(padded.narrow(axis, 0, length), siting / 2)
    odd = chroma.lerp(padded.narrow(axis, 2, length), (1 - siting) / 2)
    return torch.stack([even, odd], axis + 1).flatten(axis, axis + 1)


def yuv_to_rgb(packed: Tensor, yuv: YuvFormat) -> Tensor:
    """Return `(n, 3, H, W)` uint8 for `(n, yuv.nbytes)` bytes, within one level of what FFmpeg gives."""
    samples, area = packed if yuv.bits == 8 else packed.view(torch.int16), yuv.size[0] * yuv.size[1]
    level = 2 ** (yuv.bits - 8)
    black, luma_range, chroma_range = (0, 255, 255) if yuv.full_range else (16, 219, 224)
    luma = samples[:, :area].unflatten(1, yuv.size).float().sub_(black * level).mul_(255 / luma_range / level)
    chroma = samples[:, area:].unflatten(1, [2, *yuv.chroma_size]).float()
    chroma = chroma.sub_(128 * level).mul_(255 / chroma_range / level)
    for axis, siting in enumerate(yuv.siting, 2):
        chroma = chroma if siting is None else _upsample_chroma(chroma, axis, siting)
    red_weight, blue_weight = LUMA_WEIGHTS[yuv.matrix]
    green_weight = 1 - red_weight - blue_weight
    (u, v), to_red, to_blue = chroma.unbind(1), 2 - 2 * red_weight, 2 - 2 * blue_weight
    red, blue = luma.add(v, alpha=to_red), luma.add(u, alpha=to_blue)
    green = luma.sub_(u, alpha=to_blue * blue_weight / green_weight).sub_(v, alpha=to_red * red_weight / green_weight)
    return torch.stack([colour.round_().clamp_(0, 255).to(torch.uint8) for colour in (red, green, blue)], 1)
