"""Which actor each pixel of a composed scene belongs to."""

import cv2
import numpy as np

from .arrays import Size, Window


class InstanceLabels:
    """Records the truth of `count` frames of `size` while a number of `actors` are drawn.

    Attributes:
        bodies: `(T, H, W)` uint8, the number from 1 of the object that shows in each pixel, or 0.
        shadows: `(T, H, W)` uint8, the number of the object whose shadow or reflection lies in each pixel, or 0.
        boxes: `(T, actors, 4)` `x1, y1, x2, y2` around all of each object that is in the frame, hidden parts included.
            An object that is outside has zeros.
    """

    def __init__(self, count: int, size: Size, actors: int) -> None:
        self.bodies, self.shadows = np.zeros((2, count, *size), np.uint8)
        self.boxes = np.zeros((count, actors, 4), np.float32)
        self.frame = self.number = 0

    def begin(self, frame: int, actor: int, is_object: bool) -> None:
        """Say whose shadow and parts come next."""
        self.frame, self.number = frame, (actor + 1) * is_object

    def add_shadow(self, window: Window, alpha: np.ndarray) -> None:
        self.shadows[self.frame][window][alpha > 0.1] = self.number

    def add_part(self, window: Window, alpha: np.ndarray) -> None:
        covered = alpha > 0.4
        self.bodies[self.frame][window][covered] = self.number
        left, top, width, height = cv2.boundingRect(covered.view(np.uint8))
        if self.number and width:
            low = np.array([left + window[1].start, top + window[0].start])
            high, box = low + (width, height), self.boxes[self.frame, self.number - 1]
            box[:] = *(np.minimum(box[:2], low) if box[2] else low), *np.maximum(box[2:], high)
