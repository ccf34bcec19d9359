"""Where the object is in each frame, and how large."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..vision.batched import length, take
from ..vision.stage import Stage
from .batches import Batches, batch_means
from .gradient import strongest_points
from .scene import Scene


class Shape(NamedTuple):
    """The object's `centre`, `(T, 2)`, and `radius`, `(T,)`, in short sides. `outline` is `(T, M, 2)` points on it."""

    centre: Tensor
    radius: Tensor
    outline: Tensor


def _trimmed_mean(values: Tensor, weights: Tensor) -> Tensor:
    """Return the weighted mean of `(T, M)` values between their 5th and 95th percentiles."""
    ranked, order = values.sort(dim=1, stable=True)
    edges = F.pad(weights.gather(1, order).cumsum(1), [1, 0]).clamp(0.05, 0.95)
    return (ranked * edges.diff(dim=1)).sum(1) / 0.9


def _two_means(points: Tensor, weights: Tensor, middle: Tensor) -> Tensor:
    """Return the `(T, 2, 2)` centres of two clusters, started from an outlying point and its mirror image."""
    outlier = take(points, (weights * length(points - middle)).argmax(1, keepdim=True))
    centres = torch.cat([outlier, 2 * middle - outlier], 1)
    for _ in range(4):
        nearest = length(points[:, None] - centres[:, :, None]).argmin(1)
        members = torch.stack([1 - nearest, nearest], 1) * weights[:, None]
        centres = (members @ points + 1e-6 * middle) / (members.sum(2, keepdim=True) + 1e-6)
    return centres


class ShapePrior(Stage):
    """Eq. 1 and step 1 of Alg. 1: the mean distance of the moving contours from their one or two centres.

    Args:
        split: the paper's alpha. Two centres farther apart than this count as two parts.
        inertia: one minus the paper's beta, the share of the previous batch's prior.
    """

    def __init__(self, split: float = 0.25, inertia: float = 0.3) -> None:
        super().__init__()
        self.split, self.inertia = split, inertia

    def forward(self, scene: Scene, saliency: Tensor, batches: Batches) -> Shape:
        points, weights = strongest_points(scene.gradient)
        middle = weights[:, None] @ points
        pair = _two_means(points, weights, middle)
        apart = length(points[:, None] - pair[:, :, None])
        one = _trimmed_mean(length(points - middle), weights)
        two = (_trimmed_mean(apart[:, 0], weights) + _trimmed_mean(apart[:, 1], weights)) / 2
        radius = torch.where(length(pair - middle).sum(1) <= self.split, one, two)

        owner = batches.slots // batches.members.shape[1]
        order = torch.arange(batches.members.shape[0], device=owner.device)
        behind = (order[:, None] - order).to(radius.dtype)
        memory = self.inertia ** behind.clamp(0, 30) * (behind >= 0)
        radius = (memory @ batch_means(radius, scene.clarity, batches) / memory.sum(1))[owner]

        # A frame in which nothing moves takes its centre from the nearest frames in which something does.
        mass = saliency.square() * scene.areas
        frames = torch.arange(mass.shape[0], device=mass.device)
        nearness = 1 / (0.1 + (frames[:, None] - frames).to(mass.dtype).square()).square()
        moments = nearness @ torch.cat([(mass[..., None] * scene.centres).sum(1), mass.sum(1, keepdim=True)], 1)
        return Shape(moments[:, :2] / (moments[:, 2:] + 1e-20), radius.clamp(min=0.03), points)


class SaliencyShape(Stage):
    """The centre and the root-mean-square radius of what is salient."""

    def __init__(self, level: float = 0.5) -> None:
        super().__init__()
        self.level = level

    def forward(self, scene: Scene, saliency: Tensor, batches: Batches) -> Shape:
        mass = (torch.sigmoid((saliency - self.level) / 0.04) + 1e-6) * scene.areas
        mass = mass / mass.sum(1, keepdim=True)
        centre = (mass[..., None] * scene.centres).sum(1)
        spread = (mass * (scene.centres - centre[:, None]).square().sum(2)).sum(1)
        return Shape(centre, (spread + 1e-3).sqrt(), scene.centres[:, :0])
