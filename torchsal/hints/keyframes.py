"""Tracing pixels back along the flow to a keyframe, whose labels are known."""

from typing import NamedTuple

from torch import Tensor

from ..ops import blur, flow_features, flow_refine, resize, resize_flow, stays_inside, steps, warp
from ..vision.tensors import ramp
from .frames import FloatFrames, TargetMaps

MISMATCH = (0.15, 0.35)  # Over this range of difference in colour, summed over RGB, a match goes from sure to lost.
STIFFNESS = (1.0, 5.0)  # The smoothness weights of the flow to the keyframe: across an edge, and in a flat area.
EDGE = 1 / 16  # A change in colour of this much counts as most of an edge.
TEXTURE = 0.004  # The `texture` argument of `flow_refine`, as in `dense_flow`.
STEPS = 4  # The solver's iterations on each frame.


def matching_inputs(frames: FloatFrames) -> tuple[Tensor, Tensor]:
    """Return the features and the smoothness weights that `trace_to_keyframe` needs, on the grid of the flow."""
    small = resize(frames.images, *frames.flow.shape[2:])
    return flow_features(small), STIFFNESS[0] + (STIFFNESS[1] - STIFFNESS[0]) * (steps(small) / -EDGE).exp()


class Keyframe(NamedTuple):
    """A frame with its labels, in `L` layers.

    Attributes:
        planes: `(1, 3 + L, h, w)`, its colours and each layer's probability.
        targets: `(1, L, h, w)` as floats, each layer's target that is nearest to each pixel.
        features: its features, from `matching_inputs`.
        flow: `(1, 2, h2, w2)`, from the latest frame to this one.
    """

    planes: Tensor
    targets: Tensor
    features: Tensor
    flow: Tensor


def trace_to_keyframe(
    keyframe: Keyframe, image: Tensor, flow: Tensor, features: Tensor, stiffness: Tensor
) -> tuple[Keyframe, TargetMaps, Tensor]:
    """Chain the next frame's `flow` onto the keyframe's, and remove any drift by matching to the keyframe itself.

    Returns the keyframe with its new flow, its `(1, L, h, w)` labels warped onto the `(1, 3, h, w)` `image`, and
    `(1, 1, h, w)` from 0 to 1: how far each pixel still looks as it did there.
    """
    flow = flow_refine(features, keyframe.features, warp(keyframe.flow, flow).add_(flow), stiffness, TEXTURE, STEPS)
    full_flow = resize_flow(flow, *image.shape[2:])
    colours, probability = warp(keyframe.planes, full_flow).split([3, keyframe.targets.shape[1]], 1)
    similarity = ramp(blur((colours - image).abs_().sum(1, keepdim=True)), MISMATCH[1], MISMATCH[0])
    targets = warp(keyframe.targets, full_flow.round()).round_().long()  # Whole steps mix no two labels.
    return keyframe._replace(flow=flow), TargetMaps(probability, targets), similarity.mul_(stays_inside(full_flow))
