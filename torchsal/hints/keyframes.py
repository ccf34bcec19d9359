"""Tracing pixels back along the flow to a keyframe, whose labels are known."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import blur, dilate, flow_features, flow_refine, resize, resize_flow, stays_inside, steps, warp
from ..vision.batched import ramp
from .frames import SegmentedFrame

ALIKE = (0.15, 0.35)  # The difference in colour, summed over RGB, from which a match is doubted, and lost.
STIFFNESS = (1.0, 5.0)  # Of the flow to the keyframe: across an edge, and where the picture is flat.
EDGE = 1 / 16  # The change in colour that takes it most of the way from one to the other.
TEXTURE = 0.004  # As in `dense_flow`.
STEPS = 4  # Of the solver, on each frame.


class Imagery(NamedTuple):
    """What tracing reads of `n` frames. It needs no labels, so it is computed for several at once.

    Attributes:
        frame: `(n, 3, h, w)`, as in a `SegmentedFrame`,
        flow: and likewise.
        features: what the flow reads of each, on its own grid,
        stiffness: and how firmly its pixels are tied.
    """

    frame: Tensor
    flow: Tensor
    features: Tensor
    stiffness: Tensor

    @staticmethod
    def of(view: SegmentedFrame) -> "Imagery":
        small = resize(view.frame, *view.flow.shape[2:])
        stiffness = STIFFNESS[0] + (STIFFNESS[1] - STIFFNESS[0]) * (steps(small) / -EDGE).exp()
        return Imagery(view.frame, view.flow, flow_features(small), stiffness)


class Keyframe(NamedTuple):
    """A frame with its labels, in `L` layers.

    Attributes:
        planes: `(1, 3 + L, h, w)`, its colours and each layer's chance.
        targets: `(1, L, h, w)` as floats, each layer's target that is nearest to each pixel.
        features: what the flow reads of it.
    """

    planes: Tensor
    targets: Tensor
    features: Tensor


class KeyframeMatch(NamedTuple):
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


def keyframe_of(imagery: Imagery, chance: Tensor, targets: Tensor) -> Keyframe:
    return Keyframe(torch.cat([imagery.frame, chance], 1), targets.float(), imagery.features)


def traced(key: Keyframe, shift: Tensor, imagery: Imagery) -> KeyframeMatch:
    """Add a frame's flow to the last frame's `shift`, and take back any drift by matching to the keyframe itself."""
    shift = warp(shift, imagery.flow).add_(imagery.flow)
    shift = flow_refine(imagery.features, key.features, shift, imagery.stiffness, TEXTURE, STEPS)
    large = resize_flow(shift, *imagery.frame.shape[2:])
    colours, chance = warp(key.planes, large).split([3, key.targets.shape[1]], 1)
    alike = ramp(blur((colours - imagery.frame).abs_().sum(1, keepdim=True)), ALIKE[1], ALIKE[0])
    targets = warp(key.targets, large.round()).round_().long()  # Whole steps mix no two labels.
    return KeyframeMatch(shift, chance, targets, alike.mul_(stays_inside(large)))
