"""For how long objects covered each part of the picture."""

import base64

import cv2
import numpy as np

from torchsal.results.draw import fitted
from torchsal.results.record import Sighting


class HeatMap:
    """Sums the seconds for which boxes cover each cell of a grid over frames of `size`."""

    SIDE = 192
    WAITING = 256  # Frames are added to the grid this many at a time.

    def __init__(self, size: tuple[int, int]) -> None:
        height, width = fitted(size, self.SIDE)
        self.scale = np.array([width / size[1], height / size[0]] * 2)
        self.corners = np.zeros((height + 1, width + 1))  # The map is their running sum along both axes.
        self.waiting: list[tuple[list[Sighting], float]] = []

    def add(self, objects: list[Sighting], seconds: float) -> None:
        self.waiting.append((objects, seconds))
        if len(self.waiting) == self.WAITING:
            self.flush()

    def flush(self) -> None:
        rows = np.array([(*one.box, seconds) for objects, seconds in self.waiting for one in objects]).reshape(-1, 5)
        cells, (height, width) = rows[:, :4] * self.scale, self.corners.shape
        x1, y1 = np.floor(cells[:, :2]).astype(int).T
        x2, y2 = np.minimum(np.ceil(cells[:, 2:]), (width - 1, height - 1)).astype(int).T
        for ys, xs, sign in ((y1, x1, 1), (y1, x2, -1), (y2, x1, -1), (y2, x2, 1)):
            np.add.at(self.corners, (ys, xs), sign * rows[:, 4])
        self.waiting = []

    def seconds(self) -> np.ndarray:
        self.flush()
        return self.corners.cumsum(0).cumsum(1)[:-1, :-1].round(6).clip(min=0)

    def picture(self) -> str:
        """Return a translucent PNG as a data URI. Its colour goes by the square root, so that a brief stay shows."""
        seconds = self.seconds()
        levels = cv2.GaussianBlur(np.sqrt(seconds / max(seconds.max(), 1e-9)), (0, 0), 1)
        colours = cv2.applyColorMap((255 * levels).round().astype(np.uint8), cv2.COLORMAP_PLASMA)
        image = np.dstack([colours, (200 * np.minimum(4 * levels, 1)).astype(np.uint8)])
        return "data:image/png;base64," + base64.b64encode(cv2.imencode(".png", image)[1].data).decode()
