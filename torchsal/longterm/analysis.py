"""What the long-term method finds on its way to a result."""

from typing import NamedTuple

from torch import Tensor
from torch.utils._pytree import tree_map_only

from ..cues.background import Survey
from ..cues.change import Change
from ..cues.evidence import Evidence
from ..cues.plates import Plates
from ..cues.walks import Graph
from ..vision.camera.alignment import ContextFrames
from ..vision.scene import Scene
from .learning import Learned


class Measurements(NamedTuple):
    """What is known before any cue. The first three are as in `Analysis`.

    Attributes:
        compared: the features, narrowed to what patterns are compared by.
        graph: the links between alike superpixels, if the model has a diffusion.
        outlook: any pictures from beyond a stream's window.
    """

    scene: Scene
    guide: Tensor
    features: Tensor
    compared: Tensor
    graph: Graph | None
    context: ContextFrames | None


class FirstPassCues(NamedTuple):
    """The `planes` for the fusion's first round, and the background's `survey` if the model has one."""

    planes: dict[str, Tensor]
    survey: Survey | None


class SecondPassCues(NamedTuple):
    """What was learned from the first labels, as in `Analysis`."""

    planes: dict[str, Tensor]
    learned: Learned
    plates: Plates | None
    change: Change | None


class Analysis(NamedTuple):
    """Every intermediate, for `B` clips of `T` frames of `N` superpixels.

    `LongTermSaliency.analyse` returns it for one clip, without that axis.

    Attributes:
        scene: the frames at the working size `H x W`, superpixels, flow and more.
        guide: `(B, T, 3, H, W)` those frames before dark ones were brightened.
        features: `(B, T, N, F)` what patterns are compared by.
        plates: the background of each key frame, if the model has one.
        change: how each frame differs from that.
        evidence: each frame's own low-level saliency.
        low_level: `(B, T, N)` that saliency after diffusion.
        learned: labels, sparse norms, anchors, their patterns, and the transferred and fused maps.
        planes: all that the fusion was given, by name. It is empty without one.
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


def with_maps(found: Analysis, maps: Tensor, confidence: Tensor, finest: Tensor) -> Analysis:
    """Replace the last three fields. TorchScript has no `_replace`."""
    scene, guide, features, plates, change, evidence, low_level, learned, planes, _, _, _ = found
    return Analysis(
        scene, guide, features, plates, change, evidence, low_level, learned, planes, maps, confidence, finest
    )


def first_clip(found: Analysis) -> Analysis:
    """Return the first clip, without its axis."""
    return tree_map_only(Tensor, lambda field: field[0], found)
