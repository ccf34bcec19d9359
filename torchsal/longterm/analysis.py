"""What the long-term method finds on its way to a result."""

from typing import NamedTuple

from torch import Tensor
from torch.utils._pytree import tree_map_only

from ..cues.change import Change
from ..cues.decomposition import Plates
from ..cues.evidence import Evidence
from ..vision.scene import Scene
from .learning import Learned


class Analysis(NamedTuple):
    """Every intermediate, for `B` clips of `T` frames of `N` superpixels, and `K` objects.

    `LongTermSaliency.analyse` returns it for one clip and one object, without those two axes.

    Attributes:
        scene: the frames at the working size `H x W`, superpixels, flow and more.
        guide: `(B, T, 3, H, W)` those frames before dark ones were brightened.
        features: `(B, T, N, F)` what patterns are compared by.
        plates: the background of each key frame, if the model has one.
        change: how each frame differs from that.
        evidence: each frame's own low-level saliency.
        low_level: `(B, K, T, N)` that saliency after diffusion.
        learned: labels, sparse norms, anchors, their patterns, and the transferred and fused maps.
        saliency: `(B, K, T, N)` after the background's say.
        maps: `(B, K, T, H, W)` the final saliency.
        confidence: `(B, K, T)`.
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
    saliency: Tensor
    maps: Tensor
    confidence: Tensor
    finest: Tensor


def first_clip(found: Analysis) -> Analysis:
    """Return the first clip without its axis, and without the object axis too if there is one object."""
    split = found._fields.index("evidence")
    shared, scores = tree_map_only(Tensor, lambda field: field[0], (found[:split], found[split:]))
    return Analysis(*shared, *tree_map_only(Tensor, lambda field: field.squeeze(0), scores))
