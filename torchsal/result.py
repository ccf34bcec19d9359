"""What both methods return."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from itertools import repeat
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import _register_namedtuple

if TYPE_CHECKING:
    from .io.frames import Stamp


class Result(NamedTuple):
    """What moves in each of `T` frames. `KeyObjectTracker.step` leaves out the first dimension.

    Attributes:
        saliency: `(T, H, W)` float in [0, 1].
        mask: `(T, H, W)` bool.
        boxes: `(T, 4)` float `x1, y1, x2, y2` as in `torchvision.ops`; zeros where there is no object.
        confidence: `(T,)` float in [0, 1].
    """

    saliency: Tensor
    mask: Tensor
    boxes: Tensor
    confidence: Tensor


_register_namedtuple(Result, serialized_type_name="torchsal.Result")  # torch.export.save asks for this.


class FrameResult(NamedTuple):
    """One frame of a stream, on the model's device.

    Attributes:
        frame: `(3, H, W)`, as it was passed in.
        saliency: `(H, W)` float in [0, 1].
        mask: `(H, W)` bool.
        box: `(4,)` float `x1, y1, x2, y2`; zeros where there is no object.
        confidence: a scalar in [0, 1].
        shot: the number of cuts before this frame.
        anchor: whether the long-term method learned the object's appearance from this frame.
    """

    frame: Tensor
    saliency: Tensor
    mask: Tensor
    box: Tensor
    confidence: Tensor
    shot: int
    anchor: bool


class ObjectTable(NamedTuple):
    """The `k` objects that one frame shows, by rising id.

    Attributes:
        ids: `(k,)` int32.
        boxes: `(k, 4)` float `x1, y1, x2, y2`. Each holds the whole object, with any parts that are hidden.
        areas: `(k,)` in pixels.
        confidence: `(k,)` in [0, 1].
    """

    ids: Tensor
    boxes: Tensor
    areas: Tensor
    confidence: Tensor


class FrameObjects(NamedTuple):
    """One frame of a stream of objects: the fields of `FrameResult`, and two more.

    Attributes:
        ids: `(H, W)` int32, the mask divided among objects; 0 is background, or a speck.
        seen: a row for each object.
    """

    frame: Tensor
    saliency: Tensor
    mask: Tensor
    box: Tensor
    confidence: Tensor
    shot: int
    anchor: bool
    ids: Tensor
    seen: ObjectTable


class FrameMotion(NamedTuple):
    """The motion of `n` whole frames since the frame before each, in pixels of the flow's grid.

    Attributes:
        flow: `(n, 2, h, w)` from each frame to the previous one.
        camera: `(n, 2)` how far the ground has moved.
    """

    flow: Tensor
    camera: Tensor


class StreamedObjects(FrameObjects):
    """`FrameObjects` as a stream yields them, with what counting needs beside their fields.

    Attributes:
        motion: of this one frame, if it was measured.
        stamp: its name and time, if it was read from a source.
        rate: the frame rate that the stamp's times assume, or None if they are the source's own.
    """

    motion: FrameMotion | None = None
    stamp: "Stamp | None" = None
    rate: Fraction | None = None


class Batch(NamedTuple):
    """`n` consecutive frames of one shot of a stream, on the model's device.

    Attributes:
        passed: each frame as it was passed in.
        frames: `(n, 3, H, W)`, the same on that device.
        result: their maps, masks, boxes and confidence.
        shot: as in `FrameResult`.
        anchors: each frame's `FrameResult.anchor`.
        blank: whether nothing happens in them. Their maps, masks and ids are then views of one zero, and
            `frames` may be too.
        ids: `(n, H, W)` as in `FrameObjects`, if objects were asked for.
        seen: as in `FrameObjects`, with a leading `n`. A row of area 0 is padding.
        before: the objects in the frames that lead up to a part of a clip, in its first batch.
        after: the objects in the frames that follow a part, in its last batch.
        motion: the flow and the camera motion, if they were measured on the way.
    """

    passed: Sequence[Tensor]
    frames: Tensor
    result: Result
    shot: int
    anchors: list[bool]
    blank: bool
    ids: Tensor | None = None
    seen: ObjectTable | None = None
    before: ObjectTable | None = None
    after: ObjectTable | None = None
    motion: FrameMotion | None = None

    def each_frame(self) -> Iterator[FrameResult | FrameObjects]:
        fields = [field.contiguous().unbind(0) for field in self.result]
        rows = zip(self.passed, *fields, [self.shot] * len(self.passed), self.anchors, strict=True)
        if self.ids is None or self.seen is None:
            yield from map(FrameResult._make, rows)
            return
        is_shown = self.seen.areas > 0
        shown, counts = is_shown.nonzero(as_tuple=True), is_shown.sum(1).tolist()
        seen = map(ObjectTable, *(field[shown].split(counts) for field in self.seen))
        motions = map(FrameMotion, *(field.split(1) for field in self.motion)) if self.motion else repeat(None)
        for row, ids, objects, motion in zip(rows, self.ids.contiguous().unbind(0), seen, motions, strict=False):
            frame = StreamedObjects._make((*row, ids, objects))
            frame.motion = motion
            yield frame


class Objects(NamedTuple):
    """The `K` objects of a clip.

    Attributes:
        ids: `(T, H, W)` int32, the mask divided among them; 0 is background, or a speck.
        boxes: `(T, K, 4)`. Row `k` is id `k + 1`, and zeros where that is not seen.
        confidence: `(T, K)` in [0, 1].
    """

    ids: Tensor
    boxes: Tensor
    confidence: Tensor


def mask_boxes(mask: Tensor) -> Tensor:
    """Return the `(T, 4)` boxes around `(T, H, W)` masks: right and bottom exclusive, zeros for an empty mask."""
    marks = mask.to(torch.uint8)
    rows, columns = marks.amax(2), marks.amax(1)
    right = mask.shape[2] - columns.flip(1).argmax(1)
    bottom = mask.shape[1] - rows.flip(1).argmax(1)
    boxes = torch.stack([columns.argmax(1), rows.argmax(1), right, bottom], 1)
    return (boxes * rows.amax(1, keepdim=True)).float()
