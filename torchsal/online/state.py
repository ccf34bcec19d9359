"""All that the tracker carries from one frame to the next. Nothing in it is ever changed in place."""

from typing import NamedTuple

from torch import Tensor

from ..vision.letterbox import Picture
from ..vision.shots import Shots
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


class Track(NamedTuple):
    """The object as last seen; zeros if there is none.

    Attributes:
        saliency: `(1, H, W)` at the working size.
        outline: `(1, H, W)`, the graph cut's mask as floats.
        box: `(4,)` in the input's pixels.
        confidence: a scalar.
        particles: the boxes that the filter holds possible.
        layers: the graph cut's last frames.
    """

    saliency: Tensor
    outline: Tensor
    box: Tensor
    confidence: Tensor
    particles: Particles
    layers: list[Layer]


class TrackerState(NamedTuple):
    """What `KeyObjectTracker.advance` takes and returns.

    Attributes:
        size: the shape of the input's frames.
        picture: the part of them that is not black bars.
        shots: the cuts so far.
        reference: `(1, 3, H, W)`, the last frame that showed a change, at the working size.
        weights: `(2,)`, those of the static and the dynamic map.
        belief: the running map and colours; `None` at a shot's first frame.
        track: the object.
    """

    size: list[int]
    picture: Picture
    shots: Shots
    reference: Tensor
    weights: Tensor
    belief: BeliefState | None
    track: Track
