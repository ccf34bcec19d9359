"""All that the tracker carries from one frame to the next. Nothing in it is ever changed in place."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..vision.letterbox import CropRect
from .belief import BeliefState
from .particles import Particles


class GraphLayer(NamedTuple):
    """One frame of the graph cut, on the host.

    Attributes:
        labels: `(H, W)` each pixel's region, or -1 outside the box.
        gains: `(N,)` what each region gains by being the object.
        pairs: `(n, 2)` the regions that touch.
        costs: `(n,)` what it costs to give the two of a pair different labels.
        temporal_pairs: `(m, 2)` a region of the layer before, and one of this layer that the flow ties to it.
        temporal_costs: `(m,)` what it costs to give the two of a temporal pair different labels.
    """

    labels: Tensor
    gains: Tensor
    pairs: Tensor
    costs: Tensor
    temporal_pairs: Tensor
    temporal_costs: Tensor


class DeviceState(NamedTuple):
    """All that a step on the device changes: tensors of fixed shapes.

    Attributes:
        cuts: the number of cuts so far.
        countdown: falls by one with each frame that shows no change. At 0 or less, such frames are skipped.
        cut_score: the `CutScore` of the last frame that was not skipped.
        reference: `(1, 3, H, W)` that frame, at the working size.
        weights: `(2,)` the weights of the static and the dynamic map.
        box: `(4,)` the key object's box, in pixels of the flow's grid. It is zeros if there is none.
        belief: the objects, the background and their colours.
        particles: the boxes that the filter holds possible.
    """

    cuts: Tensor
    countdown: Tensor
    cut_score: Tensor
    reference: Tensor
    weights: Tensor
    box: Tensor
    belief: BeliefState
    particles: Particles


class TrackerState(NamedTuple):
    """What `KeyObjectTracker.advance` takes and returns.

    Attributes:
        size: the shape of the input's frames.
        rect: the part of them that is not black bars.
        memory: the state on the device.
        outline: `(1, H, W)` a `Segmenter`'s mask as floats at the working size, if it has made one.
        layers: the last frames of a `Segmenter`'s graph.
    """

    size: list[int]
    rect: CropRect
    memory: DeviceState
    outline: Tensor | None
    layers: list[GraphLayer]


def select_state(condition: Tensor, first: DeviceState, second: DeviceState) -> DeviceState:
    """Return `first` if the scalar `condition` is true, and otherwise `second`, without reading that back.

    The two counters, `countdown` and the particles' `offset`, are always those of `first`.
    """
    new, old = [
        [state.cuts] + list(state[2:6]) + list(state.belief) + [state.particles.boxes] for state in [first, second]
    ]
    fields = [torch.where(condition, field, old[index]) for index, field in enumerate(new)]
    cuts, cut_score, reference, weights, box, maps, plate, histograms, lifetime, boxes = fields
    belief, particles = BeliefState(maps, plate, histograms, lifetime), Particles(boxes, first.particles.offset)
    return DeviceState(cuts, first.countdown, cut_score, reference, weights, box, belief, particles)
