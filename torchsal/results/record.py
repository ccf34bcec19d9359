"""One frame's results on the host."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from torchsal.io.source import Stamp
from torchsal.result import Batch, Seen
from torchsal.runtime.crossing import read_back


def _bytes(values: Tensor) -> Tensor:
    return values.float().mul(255).round_().to(torch.uint8)


class Sighting(NamedTuple):
    """One object in one frame: a row of `Seen`, and its `MotionMeter` reading if an output needs that."""

    id: int
    box: list[float]
    area: int
    confidence: float
    motion: float = 0.0


class Record(NamedTuple):
    """One frame of a `Batch`, for the writers.

    `number` is the frame's index in the source. `planes` is `(3, H, W)`. `saliency` and `mask` are uint8, from 0 to
    255. `cutout` is `(4, H, W)`. It and `ids` are None, and `objects` empty, unless an output needs them.
    """

    number: int
    stamp: Stamp
    planes: Tensor
    saliency: np.ndarray
    mask: np.ndarray
    box: list[float] | None
    confidence: float
    shot: int
    anchor: bool
    ids: np.ndarray | None
    objects: list[Sighting]
    cutout: np.ndarray | None

    @property
    def image(self) -> np.ndarray:
        """A copy of the frame as `(H, W, 3)`."""
        return cv2.merge(list(np.from_dlpack(self.planes.contiguous())))


def _on_the_host(batch: Batch, cutouts: Tensor | None, motion: Tensor | None) -> dict[str, np.ndarray]:
    saliency, mask, boxes, confidence = batch.result
    tensors = {"box": boxes, "sure": confidence} | ({} if batch.seen is None else batch.seen._asdict())
    tensors |= {} if motion is None else {"motion": motion}
    pictures = {"objects": batch.ids, "cutout": cutouts}
    if not batch.blank:
        tensors |= {"saliency": _bytes(saliency), "mask": mask.to(torch.uint8).mul_(255)}
        tensors |= {name: picture for name, picture in pictures.items() if picture is not None}
    found = dict(zip(tensors, read_back(*tensors.values()), strict=True))
    if batch.blank:
        blanks = {"saliency": saliency, "mask": mask} | {name: one for name, one in pictures.items() if one is not None}
        found |= {name: np.broadcast_to(np.zeros(one.shape[1:], np.uint8), one.shape) for name, one in blanks.items()}
    return found


def records_of(
    batch: Batch, places: list[tuple[int, Stamp]], cutouts: Tensor | None, motion: Tensor | None = None
) -> Iterator[Record]:
    """Yield a batch's frames, after one wait for the device. `places` has each one's number and stamp."""
    found = _on_the_host(batch, cutouts, motion)
    columns = [*Seen._fields, *(() if motion is None else ["motion"])]
    for row, (number, stamp) in enumerate(places):
        own = {name: field[row] for name, field in found.items()}
        seen = [] if batch.seen is None else map(Sighting, *(own[name].tolist() for name in columns))
        yield Record(
            number=number,
            stamp=stamp,
            planes=batch.passed[row],
            saliency=own["saliency"],
            mask=own["mask"],
            box=own["box"].tolist() if own["box"].any() else None,
            confidence=float(own["sure"]),
            shot=batch.shot,
            anchor=batch.anchors[row],
            ids=own.get("objects"),
            objects=[one for one in seen if one.area],
            cutout=own.get("cutout"),
        )
