"""One frame's results on the host."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from torchsal.io.source import Stamp


class Detection(NamedTuple):
    """One object in one frame: a row of `Seen`, and its `MotionMeter` reading if an output needs that."""

    id: int
    box: list[float]
    area: int
    confidence: float
    motion: float = 0.0


class FrameRecord(NamedTuple):
    """One frame of a `Batch`, for the writers.

    Attributes:
        number: the frame's index in the source.
        objects: empty unless an output needs ids.
        pictures: those that the outputs need, as `Renderer` names them. Each is a list of planes.
        before: on a part's first frame, the objects of each frame that leads up to it.
        after: on its last frame, those of each frame that follows it.
    """

    number: int
    stamp: Stamp
    box: list[float] | None
    confidence: float
    shot: int
    anchor: bool
    objects: list[Detection]
    pictures: dict[str, list[np.ndarray]]
    before: Sequence[list[Detection]] = ()
    after: Sequence[list[Detection]] = ()

    @property
    def ids(self) -> np.ndarray:
        """`(H, W)`, each pixel's id."""
        return self.pictures["ids"][0]

    @property
    def image(self) -> np.ndarray:
        """A copy of the frame as `(H, W, 3)`."""
        return cv2.merge(self.pictures["frame"])
