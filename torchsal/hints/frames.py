"""The frames that hints work on, and the maps that they make of them."""

from typing import NamedTuple

from torch import Tensor


class SegmentedFrames(NamedTuple):
    """`n` consecutive whole frames of one shot, at a working size `h x w`, with what the model found in them.

    Attributes:
        frames: `(n, 3, h, w)` uint8.
        saliency: `(n, h, w)`. The mask is where it passes one half.
        ids: `(n, h, w)` int32, each found object's id on it and about 2 pixels around it, and 0 elsewhere.
        flow: `(n, 2, 2, h2, w2)`, to the next frame and to the previous, in pixels of its own grid.
        shot: the shot's number.
    """

    frames: Tensor
    saliency: Tensor
    ids: Tensor
    flow: Tensor
    shot: int


class SegmentedFrame(NamedTuple):
    """`n` frames of a `SegmentedFrames`, as the operators take them.

    Attributes:
        frame: `(n, 3, h, w)` RGB floats.
        saliency: `(n, 1, h, w)` floats.
        ids: `(n, 1, h, w)` int32.
        flow: `(n, 2, h2, w2)`, to the frame that a walk through the shot comes from.
    """

    frame: Tensor
    saliency: Tensor
    ids: Tensor
    flow: Tensor

    @staticmethod
    def of(batch: SegmentedFrames, start: int, count: int = 1, backwards: bool = False) -> "SegmentedFrame":
        rows = slice(start, start + count)
        flow = batch.flow[rows, 0 if backwards else 1].float()
        return SegmentedFrame(batch.frames[rows] / 255, batch.saliency[rows, None].float(), batch.ids[rows, None], flow)


class Claims(NamedTuple):
    """The pixels of hinted targets, as two maps of one shape.

    Attributes:
        chance: how likely it is that a pixel belongs to its target.
        targets: int64, that target's number, from 1.
    """

    chance: Tensor
    targets: Tensor
