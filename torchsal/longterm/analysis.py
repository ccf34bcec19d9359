"""The intermediate results of the long-term models."""

from typing import NamedTuple

from torch import Tensor

from ..cues.change import Change
from ..cues.evidence import Evidence
from ..cues.plates import Plates
from ..cues.walks import Graph
from ..vision.scene import Scene
from .learning import Learned


class Measurements(NamedTuple):
    """What both models measure first. `gains` are the factors by which dark clips were brightened. See `Analysis`."""

    scene: Scene
    guide: Tensor
    gains: Tensor
    features: Tensor
    evidence: Evidence


class SuperpixelCues(NamedTuple):
    """What the default model knows of the superpixels before its network runs.

    Attributes:
        features: `(B, T, N, F)` narrowed to the width at which patterns are compared.
        graph: the links between alike superpixels.
        saliency: `(B, T, N)` the low-level saliency, diffused along those links.
    """

    features: Tensor
    graph: Graph | None
    saliency: Tensor


class Analysis(NamedTuple):
    """Every intermediate, for `B` clips of `T` frames of `N` superpixels.

    `LongTermSaliency.analyse` returns it for one clip, without that axis.

    Attributes:
        scene: the frames at the working size `H x W`, superpixels, flow and more.
        guide: `(B, T, 3, H, W)` the frames before dark ones were brightened, which guide the upsampling.
        features: `(B, T, N, F)` what patterns are compared by.
        plates: the background of each key frame, if the model has one.
        change: how each frame differs from its background.
        evidence: each frame's own low-level saliency.
        low_level: `(B, T, N)` the low-level saliency after any diffusion.
        learned: labels, sparse norms, anchors, their patterns, and the transferred and fused maps.
        planes: all that the fusion was given, by name. It is empty if no fusion ran.
        maps: `(B, T, H, W)` the final saliency.
        confidence: `(B, T)`.
        finest: the same maps at the size at which a refinement gave them, or else as they are.
    """

    scene: Scene
    guide: Tensor
    features: Tensor
    plates: Plates | None
    change: Change | None
    evidence: Evidence
    low_level: Tensor
    learned: Learned
    planes: dict[str, Tensor]
    maps: Tensor
    confidence: Tensor
    finest: Tensor


def replace_maps(analysis: Analysis, maps: Tensor, confidence: Tensor, finest: Tensor) -> Analysis:
    """Replace the last three fields, since TorchScript has no `_replace`."""
    return Analysis(*analysis[:9], maps, confidence, finest)
