"""All that the tracker carries from one frame to the next. Nothing in it is ever changed in place."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..vision.letterbox import CropRect
from .belief import BeliefState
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


class Memory(NamedTuple):
    """All that a step on the device changes: tensors of fixed shapes.

    Attributes:
        cuts: how many there have been.
        awake: the frames that are still taken in if nothing changes, when it is above 1.
        score: the last `CutScore`.
        reference: `(1, 3, H, W)`, the last frame that was taken in, at the working size.
        weights: `(2,)`, those of the static and the dynamic map.
        box: `(4,)`, the key object's, in pixels of the flow's grid; zeros if there is none.
        belief: the objects, the background and their colours.
        particles: the boxes that the filter holds possible.
    """

    cuts: Tensor
    awake: Tensor
    score: Tensor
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
        memory: see `Memory`.
        outline: `(1, H, W)`, a `Segmenter`'s mask as floats at the working size, if it has made one.
        layers: its last frames.
    """

    size: list[int]
    rect: CropRect
    memory: Memory
    outline: Tensor | None
    layers: list[Layer]


def either(flag: Tensor, first: Memory, second: Memory) -> Memory:
    """Return `first` if the scalar `flag` is true, and otherwise `second`, without reading that back.

    The counters, `awake` and `turn`, are always the first's.
    """
    new, old = [[one.cuts] + list(one[2:6]) + list(one.belief) + [one.particles.boxes] for one in [first, second]]
    chosen = [torch.where(flag, field, old[index]) for index, field in enumerate(new)]
    cuts, score, reference, weights, box, maps, plate, colours, credit, boxes = chosen
    belief, particles = BeliefState(maps, plate, colours, credit), Particles(boxes, first.particles.turn)
    return Memory(cuts, first.awake, score, reference, weights, box, belief, particles)
