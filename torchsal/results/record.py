"""One frame's results on the host, and the base of all that write them."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from torchsal.io.frames import Stamp


class Detection(NamedTuple):
    """One object in one frame: a row of `ObjectTable`, and its `MotionMeter` reading if an output needs that."""

    id: int
    box: list[float]
    area: int
    confidence: float
    motion: float = 0.0


class FrameRecord(NamedTuple):
    """One frame of a `Batch`, for the writers.

    Attributes:
        number: the frame's index in the source.
        box: the box around all that moves, or None.
        anchor: whether the model learned the objects' appearance from this frame.
        objects: empty unless an output needs ids.
        pictures: the images that the outputs need, as `Renderer` names them. Each is a list of planes.
        before: on a part's first frame, the objects of each frame that leads up to the part.
        after: on a part's last frame, the objects of each frame that follows the part.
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


class Writer:
    """Writes one output of a run."""

    def write(self, record: FrameRecord) -> None:
        """Take the next frame."""
        raise NotImplementedError

    def finish(self) -> None:
        """Complete the output after the last frame."""
        self.close()

    def close(self) -> None:
        """Release any files, whether or not the output was completed."""
