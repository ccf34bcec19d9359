"""What the long-term method finds on its way to a result."""

from typing import NamedTuple

from torch import Tensor
from torch.utils._pytree import tree_map

from ..cues.evidence import Evidence
from ..vision.letterbox import Picture
from ..vision.scene import Scene
from .learning import Learned
from .patterns import Patterns


class Analysis(NamedTuple):
    """Every intermediate, for `B` clips of `T` frames of `N` superpixels, and `K` objects.

    `LongTermSaliency.analyse` returns it for one clip and one object, without those two axes.

    Attributes:
        scene: the frames at the working size `H x W`, superpixels, flow and more.
        features: `(B, T, N, F)` what patterns are compared by.
        evidence: each frame's own low-level saliency.
        low_level: `(B, K, T, N)` that saliency after diffusion.
        learned: labels, sparse norms, anchors, their patterns, and the transferred and fused maps.
        maps: `(B, K, T, H, W)` the final saliency.
        confidence: `(B, K, T)`.
    """

    scene: Scene
    features: Tensor
    evidence: Evidence
    low_level: Tensor
    learned: Learned
    maps: Tensor
    confidence: Tensor


def first_clip(found: Analysis) -> Analysis:
    """Return the first clip without its axis, and without the object axis too if there is one object."""
    shared, scores = tree_map(lambda field: field[0], (found[:2], found[2:]))
    return Analysis(*shared, *tree_map(lambda field: field.squeeze(0), scores))


class Handover(NamedTuple):
    """What one window of a long shot hands to the next.

    Attributes:
        patterns: those of its last anchors, as in `Learned`.
        maps: `(B, K, S, H, W)`, of the `S` frames that the two windows share.
    """

    patterns: Patterns
    maps: Tensor


class Sketch(NamedTuple):
    """The result of one window of `T` frames, before it is brought to full size.

    Attributes:
        maps: `(T, H, W)` at the working size.
        guide: `(T, 3, H, W)` the frames at that size.
        confidence: `(T,)`.
        anchors: the numbers of the frames that were learned from.
        picture: the part of the window's frames that `guide` shows.
    """

    maps: Tensor
    guide: Tensor
    confidence: Tensor
    anchors: Tensor
    picture: Picture
