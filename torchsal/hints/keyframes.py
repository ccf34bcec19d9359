"""Tracing pixels back along the flow to a keyframe, whose labels are known."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import blur, dilate, flow_features, flow_refine, resize, resize_flow, stays_inside, steps, warp
from ..ops.grids import pixel_grid
from ..vision.batched import ramp
from .frames import View

ALIKE = (0.15, 0.35)  # The difference in colour, summed over RGB, from which a match is doubted, and lost.
STIFFNESS = (1.0, 5.0)  # Of the flow to the keyframe: across an edge, and where the picture is flat.
EDGE = 1 / 16  # The change in colour that takes it most of the way from one to the other.
TEXTURE = 0.004  # As in `dense_flow`.
STEPS = 4  # Of the solver, on each frame.


class Keyframe(NamedTuple):
    """A frame with its labels, in `L` layers.

    Attributes:
        planes: `(1, 3 + L, h, w)`, its colours and each layer's chance.
        targets: `(L, h * w)` int64, each layer's target that is nearest to each pixel.
        features: what the flow reads of it.
        grid: `(1, 2, h, w)`, each pixel's x and y.
    """

    planes: Tensor
    targets: Tensor
    features: Tensor
    grid: Tensor


class Match(NamedTuple):
    """A frame's pixels, traced to a keyframe.

    Attributes:
        shift: the flow to it, on the grid of the frame's own flow.
        chance: `(1, L, h, w)` as it is where they land,
        targets: and likewise.
        alike: `(1, 1, h, w)` from 0 to 1, whether they still look as they did there.
    """

    shift: Tensor
    chance: Tensor
    targets: Tensor
    alike: Tensor


def spread(labels: Tensor) -> Tensor:
    """Fill the zeros of `(1, L, h, w)` labels, as floats, with a label that lies near."""
    if max(labels.shape[2:]) == 1:
        return labels
    labels = torch.where(labels > 0, labels, dilate(labels))
    coarse = spread(F.max_pool2d(labels, 2, ceil_mode=True))
    return torch.where(labels > 0, labels, F.interpolate(coarse, labels.shape[2:]))


def keyframe_of(view: View, chance: Tensor, targets: Tensor) -> Keyframe:
    features = flow_features(resize(view.frame, *view.flow.shape[2:]))
    return Keyframe(torch.cat([view.frame, chance], 1), targets[0].flatten(1), features, pixel_grid(view.frame))


def traced(key: Keyframe, shift: Tensor, view: View) -> Match:
    """Add the frame's flow to the last frame's `shift`, and take back any drift by matching to the keyframe itself."""
    height, width = view.frame.shape[2:]
    small = resize(view.frame, *shift.shape[2:])
    stiffness = steps(small).div_(-EDGE).exp_().mul_(STIFFNESS[1] - STIFFNESS[0]).add_(STIFFNESS[0])
    shift = warp(shift, view.flow).add_(view.flow)
    shift = flow_refine(flow_features(small), key.features, shift, stiffness, TEXTURE, STEPS)
    large = resize_flow(shift, height, width)
    colours, chance = warp(key.planes, large).tensor_split([3], 1)
    alike = ramp(blur((colours - view.frame).abs_().sum(1, keepdim=True)), ALIKE[1], ALIKE[0]) * stays_inside(large)
    x, y = (key.grid + large).round_().long()[0]
    targets = key.targets[:, x.clamp_(0, width - 1).add_(y.clamp_(0, height - 1), alpha=width)]
    return Match(shift, chance, targets[None], alike)
