"""Where the object is in each frame, how large it is, and which superpixels it covers."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..runtime.stage import Stage, weight
from ..vision.blocks import FrameBlocks
from ..vision.scene import Scene


class Shape(NamedTuple):
    """The object's `centre`, `(B, T, 2)`, and `radius`, `(B, T)`, in short sides."""

    centre: Tensor
    radius: Tensor


class SaliencyShape(Stage):
    """The centre and the root-mean-square radius of what is salient above `level`."""

    SOFTNESS = 0.04  # The width of the sigmoid at `level`: narrow, or the wide background would outweigh the object.
    LEAST_VARIANCE = 1e-3  # The variance that is added, about that of one superpixel.

    def __init__(self, level: float = 0.5) -> None:
        super().__init__()
        self.level = level

    def forward(self, scene: Scene, saliency: Tensor, blocks: FrameBlocks) -> Shape:
        places = scene.regions.centres
        mass = (torch.sigmoid((saliency - self.level) / self.SOFTNESS) + 1e-6) * scene.regions.areas
        mass = mass / mass.sum(2, keepdim=True)
        centre = (mass[..., None] * places).sum(2)
        variance = (mass * (places - centre[:, :, None]).square().sum(3)).sum(2)
        return Shape(centre, (variance + self.LEAST_VARIANCE).sqrt())


class SoftLabelling(Stage):
    """Label the object 1 and the rest 0, by a sigmoid of width `temperature` at `level` of saliency that peaks at 1."""

    def __init__(self, level: float = 0.5, temperature: float = 0.1) -> None:
        super().__init__()
        self.level, self.temperature = weight(level), temperature

    def forward(self, saliency: Tensor, areas: Tensor, expected: Tensor) -> Tensor:
        return torch.sigmoid((saliency - self.level) / self.temperature)
