"""All that the tracker carries from one frame to the next. Nothing in it is ever changed in place."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..vision.letterbox import Picture
from .belief import BeliefState
from .ground import Ground
from .particles import Particles


class Layer(NamedTuple):
    """One frame of the graph cut, on the host.

    Attributes:
        labels: `(H, W)` regions, with -1 outside the box.
        gains: what each region gains by being the object.
        pairs: `(n, 2)` regions that touch.
        costs: what it costs to part each pair.
        past: `(m, 2)`, a region of the layer before and one of this.
        past_costs: what it costs to part those.
    """

    labels: Tensor
    gains: Tensor
    pairs: Tensor
    costs: Tensor
    past: Tensor
    past_costs: Tensor


class Track(NamedTuple):
    """The object as last seen; zeros if there is none.

    Attributes:
        saliency: `(1, H, W)` at the working size.
        box: `(2, 2)`, its two corners, as x and y from 0 to 1 across the picture.
        confidence: a scalar.
        particles: the boxes that the filter holds possible.
    """

    saliency: Tensor
    box: Tensor
    confidence: Tensor
    particles: Particles


class Memory(NamedTuple):
    """All that a step for boxes changes: tensors of fixed shapes, on the device.

    Attributes:
        cuts: how many there have been.
        score: the last `CutScore`.
        reference: `(1, 3, H, W)`, the last frame that showed a change, at the working size.
        weights: `(2,)`, those of the static and the dynamic map.
        belief: the running map and colours; zeros at a shot's first frame.
        track: the object.
    """

    cuts: Tensor
    score: Tensor
    reference: Tensor
    weights: Tensor
    belief: BeliefState
    track: Track


class TrackerState(NamedTuple):
    """What `KeyObjectTracker.advance` takes and returns.

    Attributes:
        size: the shape of the input's frames.
        picture: the part of them that is not black bars.
        memory: see `Memory`.
        outline: `(1, H, W)`, the graph cut's mask as floats.
        layers: its last frames.
    """

    size: list[int]
    picture: Picture
    memory: Memory
    outline: Tensor
    layers: list[Layer]


def _either(flag: Tensor, first: list[Tensor], second: list[Tensor]) -> list[Tensor]:
    return [torch.where(flag, one, second[index]) for index, one in enumerate(first)]


def either_track(flag: Tensor, first: Track, second: Track) -> Track:
    """Return `first` if the scalar `flag` is true, and otherwise `second`, without reading that back."""
    fields = [[one.saliency, one.box, one.confidence] + list(one.particles) for one in [first, second]]
    saliency, box, confidence, boxes, turn = _either(flag, fields[0], fields[1])
    return Track(saliency, box, confidence, Particles(boxes, turn))


def either(flag: Tensor, first: Memory, second: Memory) -> Memory:
    """The same for whole memories."""
    fields = [list(one[:4]) + list(one.belief[:4]) + list(one.belief.ground) for one in [first, second]]
    cuts, score, reference, weights, mean, held, colours, credit, ground, known = _either(flag, fields[0], fields[1])
    belief = BeliefState(mean, held, colours, credit, Ground(ground, known))
    return Memory(cuts, score, reference, weights, belief, either_track(flag, first.track, second.track))
