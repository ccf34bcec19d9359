"""The strongest points of the spatial-temporal gradient, which stand for the paper's non-zero elements."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ...vision.contours import moving_contours


class Points(NamedTuple):
    """`places`, `(V, M, 2)` in short sides, and `(V, M)` `weights` that sum to 1 in each frame."""

    places: Tensor
    weights: Tensor


def strongest_points(frames: Tensor, flow: Tensor, fraction: float = 0.04, least: int = 6) -> Points:
    """Keep the strongest `fraction` of the `moving_contours` at half their size, weighted by squared strength."""
    small = F.avg_pool2d(moving_contours(frames, flow), 2)
    height, width = small.shape[1], small.shape[2]
    strength, index = small.flatten(1).topk(max(int(fraction * height * width), least), 1)
    places = (torch.stack([index % width, index // width], 2).to(small.dtype) + 0.5) / min(height, width)
    weights = (strength - strength[:, -1:]).square() + 1e-12
    return Points(places, weights / weights.sum(1, keepdim=True))


def inner_range(apart: Tensor, points: Points, reach: float) -> Tensor:
    """Eq. A2: `reach` times the share of the points within `reach` of each superpixel, `(V, N, M)` `apart`."""
    return reach * ((apart <= reach) * points.weights[:, None]).sum(2)
