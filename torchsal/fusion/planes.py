"""The planes that the network reads, and how they become its input."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import resize, soft_scale
from ..runtime.stage import Stage


class Plane(NamedTuple):
    """A cue's measurement.

    Attributes:
        name: under which the cue returns it.
        channels: how many it has.
        unit: the amount that starts to matter. The network sees `(value - centre) / unit`, with large ones compressed.
        centre: its value for no opinion.
    """

    name: str
    channels: int
    unit: float
    centre: float = 0.0


def _change_planes(prefix: str) -> list[Plane]:
    """See `Change`."""
    sizes = [("ratio", 3, 0.04), ("contrast", 4, 0.02), ("noise", 2, 0.015), ("trust", 3, 0.5)]
    return [Plane(prefix + name, channels, unit) for name, channels, unit in sizes]


COLOURS = Plane("colours", 3, 0.25, 0.45)
SPEED = Plane("speed", 1, 0.3)
MISMATCH = Plane("mismatch", 3, 0.02)
PAINTED = Plane("painted", 1, 0.5)
COLOUR_ODDS = Plane("colour_odds", 1, 1.5)
UNCHANGED = Plane("unchanged", 2, 0.3)  # From `UnchangedMarks`.

FIRST_REGIONS = [
    Plane("motion", 2, 0.3),  # This and the next three are from `ResidualMotion`.
    Plane("support", 3, 0.15),
    Plane("frame_motion", 6, 0.5),
    Plane("place", 2, 1.0),
    Plane("trajectory", 4, 0.6),  # This and the next are from `Trajectories`.
    Plane("parallax", 5, 0.5),
    Plane("low_level", 3, 0.4),  # The evidence, its weight, and the two diffused.
    Plane("first_likeness", 1, 0.4),  # `Resemblance` to the diffused evidence.
]
FIRST_PIXELS = [
    COLOURS,
    SPEED,
    MISMATCH,
    Plane("heading", 4, 0.4),
    Plane("texture", 1, 0.03),
    Plane("variation", 1, 0.03),
    Plane("drift", 2, 0.3),
    *_change_planes("first_"),
    Plane("first_peak", 1, 0.015),  # The largest distance from the plate in each cell. A mean would hide a speck.
    UNCHANGED,
]
SECOND_REGIONS = [
    Plane("learned", 2, 0.4),  # The self-learning's transferred and blended maps.
    Plane("sparse", 1, 0.5),  # The log of the frame's sparse norm over the clip's median.
    Plane("likeness", 1, 0.4),
    Plane("spread_labels", 2, 0.4),  # This, the next and the first four below are from `MaskPropagation`.
    Plane("area", 2, 1.0),
]
SECOND_PIXELS = [
    Plane("partners", 2, 0.4),
    Plane("two_away", 1, 0.4),
    Plane("three_away", 1, 0.4),
    COLOUR_ODDS,
    PAINTED,
    *_change_planes(""),
    Plane("peak", 1, 0.02),
    Plane("path", 1, 0.4),  # From `SteadyPaths`.
    UNCHANGED,
]
SHARP_PIXELS = [Plane("detail", 4, 0.02), Plane("distance", 4, 0.025)]
"""One channel at the working size each, which is four on the flow's grid."""
FINE_PIXELS = [COLOURS, SPEED, MISMATCH, COLOUR_ODDS, PAINTED, Plane("ratio", 3, 0.04), *SHARP_PIXELS, UNCHANGED]


class PlaneEncoder(Stage):
    """Stack some planes at one size, and scale them. A plane that no cue gave is filled with its centre."""

    LARGEST = 4.0  # Large values bend towards this many of their plane's units.

    scales: Tensor
    offsets: Tensor

    def __init__(self, planes: list[Plane]) -> None:
        super().__init__()
        self.names, self.widths = [plane.name for plane in planes], [plane.channels for plane in planes]
        self.centres, self.channels = [plane.centre for plane in planes], sum(self.widths)
        by_channel = [plane for plane in planes for _ in range(plane.channels)]
        self.register_buffer("scales", torch.tensor([[1 / plane.unit] for plane in by_channel]), persistent=False)
        offsets = torch.tensor([[-plane.centre / plane.unit] for plane in by_channel])
        self.register_buffer("offsets", offsets, persistent=False)

    def to_size(self, plane: Tensor, channels: int, size: list[int]) -> Tensor:
        if plane.shape[1] != channels:
            return F.pixel_unshuffle(plane, 2)
        return plane if list(plane.shape[2:]) == size else resize(plane, size[0], size[1])

    def forward(self, planes: dict[str, Tensor], count: int, size: list[int]) -> Tensor:
        """Return `(count, channels, *size)`. `size` is a height and a width, or the number of superpixels."""
        stack: list[Tensor] = []
        for name, width, centre in zip(self.names, self.widths, self.centres):  # noqa: B905  TorchScript lacks it.
            if name in planes:
                stack.append(self.to_size(planes[name], width, size))
            else:
                stack.append(self.scales.new_full([count, width] + size, centre))
        return self.scale(torch.cat(stack, 1))

    def scale(self, stacked: Tensor) -> Tensor:
        """Take all the planes in their order, as `(count, channels, ...)`."""
        scales, offsets = self.scales.to(stacked), self.offsets.to(stacked)
        return soft_scale(stacked.flatten(2), scales, offsets, self.LARGEST).view(stacked.shape)
