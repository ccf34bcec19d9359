"""A running model of the background, called the plate. It is compared with each frame as `cues` compares its own."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..cues.change import PlateComparison, change_score
from ..cues.lighting import LightingFit
from ..ops import dilate, gradient_norm, smooth, stays_inside, steps, warp
from ..runtime.stage import Stage


class PlateDifference(NamedTuple):
    """How a new frame differs from the plate.

    Attributes:
        plate: `(B, 5, h, w)` the plate, aligned with the frame and under its light.
        distance: `(B, 1, h, w)` the distance in colour.
        score: `(B, 1, h, w)` how far that distance exceeds the plate's spread, from 0 to 1.
        edges: `(B, 2, h, w)` the gradient's norm of the plate, and of the difference.
    """

    plate: Tensor
    distance: Tensor
    score: Tensor
    edges: Tensor


class SingleRoundLighting(LightingFit):
    """One round of reweighting is enough, since the plate was under the last frame's light."""

    TOLERANCES = ()  # type: ignore[assignment]
    FIELD_TOLERANCES = (0.06,)  # type: ignore[assignment]


class RunningPlate(Stage):
    """A running mean of what was not taken for an object, carried along the camera's motion.

    A plate is `(B, 5, h, w)`: red, green and blue; the spread, which is the usual distance of a frame from those; and
    the number of frames that they rest on.
    """

    MAX_FRAMES = 12.0  # The most frames that a plate rests on, so that it follows a scene that changes.
    FIRST_WEIGHT = 0.5  # A shot's first frame counts for this many frames, since it may hold an object.
    MAX_EXCESS = 0.25  # Below this excess, a frame matches a plate of `MAX_FRAMES`. One of half as many proves nothing.
    EDGE_STEP = 0.04  # The L1 step in colour between neighbours that is a full edge. Half of it is no edge.
    MAX_LINK = 0.99  # The share of the foreground that smoothing passes between two pixels with no edge between them.
    ENCLOSED_SHARE = 0.7  # Foreground that keeps less than this share after smoothing has no outline, and is a ghost.
    MIN_WEIGHT = PlateComparison.MIN_WEIGHT  # The weight of a foreground pixel in the fit of the light.

    def __init__(self) -> None:
        super().__init__()
        self.lighting = SingleRoundLighting()

    def start(self, image: Tensor) -> Tensor:
        """Return the plate of a shot's first `(B, 3, h, w)` image."""
        return F.pad(F.pad(image, [0, 0, 0, 0, 0, 1]), [0, 0, 0, 0, 0, 1], value=self.FIRST_WEIGHT)

    def forward(self, plate: Tensor, image: Tensor, camera: Tensor, foreground: Tensor) -> PlateDifference:
        """Take a `(B, 3, h, w)` image, the camera's flow to the last one, and the expected `foreground` in [0, 1]."""
        inside = stays_inside(camera)
        colours, statistics = warp(plate, camera).split([3, 2], 1)
        colours, statistics = torch.where(inside, colours, image), statistics * inside
        gains = self.lighting(colours, image, torch.rsub(foreground, 1 + self.MIN_WEIGHT))
        colours = self.lighting.apply_gains(colours, gains).clamp(0, 1)
        difference = image - colours
        distance = torch.linalg.vector_norm(difference, dim=1, keepdim=True) / 3**0.5
        edges = torch.cat([gradient_norm(colours), gradient_norm(difference)], 1)
        plate = torch.cat([colours, statistics], 1)
        return PlateDifference(plate, distance, change_score(distance, statistics[:, :1]), edges)

    def is_background(self, change: PlateDifference, image: Tensor, foreground: Tensor) -> Tensor:
        """Return where the frame matches a well-known plate, or where no edge parts the `foreground` from the rest.

        The second is a ghost: the plate is wrong there, and would stay so, since it takes in no foreground.
        """
        half = self.MAX_FRAMES / 2
        matches = change.plate[:, 4:].sub(dilate(change.score), alpha=half / self.MAX_EXCESS) > half
        links = torch.rsub(steps(image, True), 2.0, alpha=2 / self.EDGE_STEP).clamp_(0, self.MAX_LINK)
        return matches | (smooth(foreground, links, 1) < self.ENCLOSED_SHARE * foreground)

    def update(self, change: PlateDifference, image: Tensor, foreground: Tensor) -> Tensor:
        """Return the plate after it has taken in what is neither `(B, 1, h, w)` `foreground` nor next to that."""
        weight = (1 - dilate(foreground)) ** 4
        means, count = change.plate.split([4, 1], 1)
        count = (count + weight).clamp(1e-3, self.MAX_FRAMES)
        return torch.cat([torch.lerp(means, torch.cat([image, change.distance], 1), weight / count), count], 1)
