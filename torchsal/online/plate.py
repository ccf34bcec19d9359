"""The background as last seen: a running plate, compared with each frame as `cues` compares a fitted one."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..cues.change import PlateComparison, excess
from ..cues.lighting import Lighting
from ..ops import dilate, gradient_norm, smooth, stays_inside, steps, warp
from ..runtime.stage import Stage


class PlateView(NamedTuple):
    """The plate as a new frame sees it, and how that frame differs. All are `(B, ., h, w)`.

    Attributes:
        plate: its five planes, under the frame's light.
        distance: in colour.
        excess: from 0 to 1, how far that exceeds the plate's spread.
        edges: those of the plate, and those of the difference.
    """

    plate: Tensor
    distance: Tensor
    excess: Tensor
    edges: Tensor


class QuickLighting(Lighting):
    """One round of reweighting is enough, since the plate was under the last frame's light."""

    TOLERANCES = ()  # type: ignore[assignment]
    FIELD_TOLERANCES = (0.06,)  # type: ignore[assignment]


class RunningPlate(Stage):
    """A running mean of what was not taken for an object, carried along the camera's motion.

    A plate is `(B, 5, h, w)`: red, green and blue; the spread, which is the usual distance of a frame from those; and
    the number of frames that they rest on.
    """

    DEPTH = 12.0  # The most frames that a plate rests on, so that it follows a scene that changes.
    FIRST = 0.5  # What a shot's first frame counts for. It may hold an object.
    SAME = 0.25  # Below this excess, a frame shows a plate that rests on `DEPTH` frames. Half as many prove nothing.
    OUTLINE = 0.04  # The L1 step in colour between neighbours that is an outline. Half of it is none.
    REACH = 0.99  # How much of a mark passes from pixel to pixel where there is none,
    ENCLOSED = 0.7  # and the share of it that an outline must keep in.
    LEAST_SAY = PlateComparison.LEAST_SAY

    def __init__(self) -> None:
        super().__init__()
        self.lighting = QuickLighting()

    def start(self, image: Tensor) -> Tensor:
        return F.pad(F.pad(image, [0, 0, 0, 0, 0, 1]), [0, 0, 0, 0, 0, 1], value=self.FIRST)

    def forward(self, plate: Tensor, image: Tensor, camera: Tensor, marked: Tensor) -> PlateView:
        """Take a `(B, 3, h, w)` image, the camera's flow to the last one, and where an object is expected."""
        inside = stays_inside(camera)
        colours, rest = warp(plate, camera).split([3, 2], 1)
        colours, rest = torch.where(inside, colours, image), rest * inside
        gains = self.lighting(colours, image, torch.rsub(marked, 1 + self.LEAST_SAY))
        colours = self.lighting.relit(colours, gains).clamp(0, 1)
        apart = image - colours
        distance = torch.linalg.vector_norm(apart, dim=1, keepdim=True) / 3**0.5
        edges = torch.cat([gradient_norm(colours), gradient_norm(apart)], 1)
        return PlateView(torch.cat([colours, rest], 1), distance, excess(distance, rest[:, :1]), edges)

    def is_ground(self, view: PlateView, image: Tensor, marked: Tensor) -> Tensor:
        """Return where the frame shows a well-known plate, or where no outline parts what is `marked` from the rest.

        The second is a ghost: the plate is wrong there, and would stay so, since it takes in nothing that is marked.
        """
        is_plate = view.plate[:, 4:].sub(dilate(view.excess), alpha=self.DEPTH / 2 / self.SAME) > self.DEPTH / 2
        links = torch.rsub(steps(image, True), 2.0, alpha=2 / self.OUTLINE).clamp_(0, self.REACH)
        return is_plate | (smooth(marked, links, 1) < self.ENCLOSED * marked)

    def renewed(self, view: PlateView, image: Tensor, marked: Tensor) -> Tensor:
        """Return the plate after it has taken in what is not `marked`, `(B, 1, h, w)` in [0, 1], nor next to that."""
        free = (1 - dilate(marked)) ** 4
        means, count = view.plate.split([4, 1], 1)
        count = (count + free).clamp(1e-3, self.DEPTH)
        return torch.cat([torch.lerp(means, torch.cat([image, view.distance], 1), free / count), count], 1)
