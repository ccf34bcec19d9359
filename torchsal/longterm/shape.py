"""Where the object is in each frame, how large it is, and which superpixels it covers."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops.exact import running_sum
from ..runtime.stage import Stage, weight
from ..vision.blocks import FrameBlocks
from ..vision.scene import Scene
from ..vision.tensors import ramp
from .trusted_diffusion import frame_gaps


class Shape(NamedTuple):
    """The object's `centre`, `(B, T, 2)`, and `radius`, `(B, T)`, in short sides."""

    centre: Tensor
    radius: Tensor


def ground_shifts(scene: Scene) -> Tensor:
    """Return `(B, T, 2)`: how far the ground has moved on the screen since each clip's first frame, in short sides."""
    gaps = scene.partners[:, :, :1] - torch.arange(scene.partners.shape[1], device=scene.partners.device)[:, None]
    steps = scene.motion.camera[:, :, 0, 0] / ((gaps + (gaps == 0)) * min(scene.flow.shape[4], scene.flow.shape[5]))
    return running_sum(steps, 1) - steps


class SaliencyShape(Stage):
    """The centre and the root-mean-square radius of what is salient above `level`.

    A frame that marks nothing takes those of the nearest frames that do, as if the object stood still on the ground.
    """

    SOFTNESS = 0.1  # Saliency counts from this far under `level`, and in full from this far above it.
    LEAST_VARIANCE = 1e-3  # The variance that is added, about that of one superpixel.
    OWN_DISTANCE = 0.1  # A frame's squared distance from itself, which lets it outweigh its neighbours 100 to 1.

    def __init__(self, level: float = 0.5) -> None:
        super().__init__()
        self.level = level

    def forward(self, scene: Scene, saliency: Tensor, blocks: FrameBlocks) -> Shape:
        mass = ramp(saliency, self.level - self.SOFTNESS, self.level + self.SOFTNESS) * scene.regions.areas
        mass, places, shifts = mass[..., None], scene.regions.centres, ground_shifts(scene)
        total = mass.sum(2)
        centre = (mass * places).sum(2) / (total + 1e-12)
        spread = (mass * (places - centre[:, :, None]).square()).sum([2, 3])[..., None]
        nearness = (self.OWN_DISTANCE + frame_gaps(mass).square()) ** -2
        sums = nearness @ torch.cat([(centre - shifts) * total, spread, total], 2)
        means = sums / (sums[..., 3:] + 1e-15)
        return Shape(means[..., :2] + shifts, (means[..., 2] + self.LEAST_VARIANCE).sqrt())


class SoftLabelling(Stage):
    """Label the object 1 and the rest 0, by a sigmoid of width `temperature` at `level` of saliency that peaks at 1."""

    def __init__(self, level: float = 0.5, temperature: float = 0.1) -> None:
        super().__init__()
        self.level, self.temperature = weight(level), temperature

    def forward(self, saliency: Tensor, areas: Tensor, expected: Tensor) -> Tensor:
        return torch.sigmoid((saliency - self.level) / self.temperature)
