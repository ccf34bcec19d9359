"""The frames that hints work on, and the maps that they make of them."""

from typing import NamedTuple

import torch
from torch import Tensor


class FloatFrames(NamedTuple):
    """`n` frames of a `SegmentedFrames`, as the operators take them.

    Attributes:
        images: `(n, 3, h, w)` RGB from 0 to 1.
        saliency: `(n, 1, h, w)` floats.
        ids: `(n, 1, h, w)` int32.
        flow: `(n, 2, h2, w2)`, to the frame that propagation comes from.
    """

    images: Tensor
    saliency: Tensor
    ids: Tensor
    flow: Tensor


class SegmentedFrames(NamedTuple):
    """`n` consecutive whole frames of one shot, at a working size `h x w`, with what the model found in them.

    Attributes:
        frames: `(n, 3, h, w)` uint8.
        saliency: `(n, h, w)`. The mask is where it passes one half.
        ids: `(n, h, w)` int32, each detected object's id on it and about 2 pixels around it, and 0 elsewhere.
        flow: `(n, 2, 2, h2, w2)`, to the next frame and to the previous, in pixels of its own grid.
        shot: the shot's number.
    """

    frames: Tensor
    saliency: Tensor
    ids: Tensor
    flow: Tensor
    shot: int

    def to_float(self, start: int, count: int = 1, backwards: bool = False) -> FloatFrames:
        """Return `count` frames from the row `start` on, for propagating in one direction."""
        rows = slice(start, start + count)
        flow = self.flow[rows, 0 if backwards else 1].float()
        return FloatFrames(self.frames[rows] / 255, self.saliency[rows, None].float(), self.ids[rows, None], flow)


class TargetMaps(NamedTuple):
    """Two maps of one shape: the `probability` that a pixel belongs to a target, and that target's number, from 1."""

    probability: Tensor
    targets: Tensor

    def to(self, floats: torch.dtype, integers: torch.dtype) -> "TargetMaps":
        return TargetMaps(self.probability.to(floats), self.targets.to(integers))
