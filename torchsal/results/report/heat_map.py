"""The report's heat map: for how long objects covered each part of the picture."""

import base64
import math

import cv2
import numpy as np

from torchsal.results.record import Detection
from torchsal.results.report.thumbnails import fit_size


class HeatMap:
    """Sums the seconds for which at least one box covers each cell of a grid over frames of `size`."""

    SIDE = 192  # The most cells on the grid's long side.

    def __init__(self, size: tuple[int, int]) -> None:
        self.size, self.sums = size, np.zeros(fit_size(size, self.SIDE))

    def add(self, objects: list[Detection], seconds: float) -> None:
        """Take the objects of a frame that is shown for `seconds`. A cell counts once, however many cover it."""
        covered = np.zeros(self.sums.shape, bool)
        for detection in objects:
            x1, y1, x2, y2 = detection.box
            covered[self.cells(y1, y2, axis=0), self.cells(x1, x2, axis=1)] = True
        np.add(self.sums, seconds, out=self.sums, where=covered)

    def cells(self, start: float, end: float, axis: int) -> slice:
        """Return the cells along an axis that the pixels from `start` to `end` touch."""
        count, pixels = self.sums.shape[axis], self.size[axis]
        return slice(math.floor(start * count / pixels), math.ceil(end * count / pixels))

    def seconds(self) -> np.ndarray:
        return self.sums.round(6)

    def picture(self) -> str:
        """Return a translucent PNG as a data URI. Its colour goes by the square root, so that a brief stay shows."""
        seconds = self.seconds()
        levels = cv2.GaussianBlur(np.sqrt(seconds / max(seconds.max(), 1e-9)), (0, 0), 1)
        colours = cv2.applyColorMap((255 * levels).round().astype(np.uint8), cv2.COLORMAP_PLASMA)
        image = np.dstack([colours, (200 * np.minimum(4 * levels, 1)).astype(np.uint8)])
        return "data:image/png;base64," + base64.b64encode(cv2.imencode(".png", image)[1].data).decode()
