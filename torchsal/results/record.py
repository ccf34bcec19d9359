"""One frame's results on the host."""

from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from torchsal.io.source import Stamp
from torchsal.result import FrameObjects, FrameResult


def _bytes(values: Tensor) -> np.ndarray:
    return values.float().mul(255).round_().to(torch.uint8).contiguous().numpy(force=True)


class Sighting(NamedTuple):
    """One object in one frame: a row of `Seen`."""

    id: int
    box: list[float]
    area: int
    confidence: float


class Record(NamedTuple):
    """A `FrameResult` or `FrameObjects`, for the writers.

    `number` is the frame's index in the source. `image` is `(H, W, 3)`. `saliency` and `mask` are uint8, from 0 to
    255. `cutout` is `(H, W, 4)`. It and `ids` are None, and `objects` empty, unless an output needs them.
    """

    number: int
    stamp: Stamp
    image: np.ndarray
    saliency: np.ndarray
    mask: np.ndarray
    box: list[float] | None
    confidence: float
    shot: int
    anchor: bool
    ids: np.ndarray | None
    objects: list[Sighting]
    cutout: np.ndarray | None

    @classmethod
    def of(cls, number: int, stamp: Stamp, result: FrameResult | FrameObjects, cutout: Tensor | None) -> "Record":
        box, ids, objects = result.box.tolist(), None, []
        if isinstance(result, FrameObjects):
            ids = result.ids.contiguous().numpy(force=True)
            objects = list(map(Sighting, *(field.tolist() for field in result.seen)))
        return cls(
            number=number,
            stamp=stamp,
            image=cv2.merge(list(result.frame.contiguous().numpy(force=True))),
            saliency=_bytes(result.saliency),
            mask=result.mask.to(torch.uint8).mul_(255).contiguous().numpy(force=True),
            box=box if any(box) else None,
            confidence=float(result.confidence),
            shot=int(result.shot),
            anchor=bool(result.anchor),
            ids=ids,
            objects=objects,
            cutout=None if cutout is None else cv2.merge(list(_bytes(cutout))),
        )
