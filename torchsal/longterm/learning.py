"""Self-adaptive learning: find the reliable frames, learn the object from them, and let that mend all frames."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..vision.blocks import FrameBlocks, split_into_blocks
from ..vision.scene import Scene
from ..vision.tensors import flat_index
from .appearance import AppearanceModel
from .blending import Blending
from .coherency import LowRankCoherency
from .patterns import Patterns, PatternSampler, Targets, Visit, concatenate_patterns, split_by_clip
from .presence import Presence
from .rings import TouchingRings
from .shape import SaliencyShape, SoftLabelling
from .transfer import Transfer, VotingStage
from .trusted_diffusion import TrustedDiffusion


class Learned(NamedTuple):
    """What the learning found in `B` clips of `T` frames in `R` blocks.

    Attributes:
        saliency: `(B, T, N)` the fused map of Eq. 7.
        transferred: `(B, T, N)` the map of Eq. 6, with what the flow carries from trusted frames.
        labels: `(B, T, N)` the first labelling.
        sparse: `(B, T)` the sparse norms of Eq. 3.
        anchors: `(B, R)` frame numbers.
        patterns: the anchors' patterns, with the leading sizes `(B, R)`. Those of a distrusted one have no weight.
    """

    saliency: Tensor
    transferred: Tensor
    labels: Tensor
    sparse: Tensor
    anchors: Tensor
    patterns: Patterns


def _select_frames(all_frames: Visit, rows: Tensor) -> Visit:
    """Return the frames at `rows`, of a `Visit` that holds all frames."""
    features, places, rings, gates = [field[rows] for field in list(all_frames.targets)]
    targets = Targets(features, places, rings, gates)
    return Visit(rows, targets, all_frames.areas[rows], all_frames.radius[rows])


class SelfLearning(VotingStage):
    """Sec. IV and V: learn the object's patterns from its trusted frames, and transfer them to the others.

    Args:
        shape: from the scene, `(B, T, N)` saliency and the `FrameBlocks` to a `Shape`.
        labelling: from `(V, N)` saliency and areas, and the `(V,)` area that is expected, to `(V, N)` labels.
        rings: from the scene and the shape to `Rings`.
        patterns: from the scene, a `Visit`, and its `(V, N)` labels and saliency to `Patterns`.
        coherency: from the scene, the features and `(B, T, N)` labels to how far to distrust each frame.
        transfer: from `Targets` and `Patterns` to `Votes`.
        fusion: weighs the transferred map against the low-level one.
        appearance: keeps the patterns.
        block_length: the most frames that share an anchor.
        rounds: how often all frames are voted on. The appearance model is updated after each round but the last.
    """

    OFF_MIDDLE_COST = 1e-3  # An anchor's cost for each frame from its block's middle. It only breaks ties.
    LEAST_TRUST = 0.1  # The patterns of an anchor with less trust are of no use to a later window.
    CARRIED_SHARE = 0.5  # The share of the transferred map that is carried along the flow, where that reaches.

    def __init__(
        self,
        shape: nn.Module | None = None,
        labelling: nn.Module | None = None,
        rings: nn.Module | None = None,
        patterns: nn.Module | None = None,
        coherency: nn.Module | None = None,
        transfer: nn.Module | None = None,
        fusion: Blending | None = None,
        appearance: AppearanceModel | None = None,
        block_length: int = 8,
        rounds: int = 1,
    ) -> None:
        super().__init__(transfer or Transfer())
        self.shape = shape or SaliencyShape()
        self.labelling = labelling or SoftLabelling()
        self.rings = rings or TouchingRings()
        self.patterns = patterns or PatternSampler()
        self.coherency = coherency or LowRankCoherency()
        self.fusion = fusion or Blending()
        self.appearance = appearance or AppearanceModel()
        self.carrying, self.presence = TrustedDiffusion(), Presence()
        self.block_length, self.rounds = block_length, rounds

    def describe_frames(self, scene: Scene, features: Tensor, saliency: Tensor, blocks: FrameBlocks) -> Visit:
        """Return a visit to all `B * T` frames, with places relative to the object that `saliency` shows."""
        shape = self.shape(scene, saliency, blocks)
        rings = self.rings(scene, shape)
        places = (scene.regions.centres - shape.centre[:, :, None]) / shape.radius[..., None, None]
        targets = Targets(features.flatten(0, 1), places.flatten(0, 1), rings.members, rings.gates)
        frames = torch.arange(shape.radius.numel(), device=places.device)
        return Visit(frames, targets, scene.regions.areas.flatten(0, 1), shape.radius.flatten())

    def choose_anchors(self, trust: Tensor, blocks: FrameBlocks) -> Tensor:
        """Return the `(B, R)` numbers of the frames that have the most `(B, T)` `trust` in their blocks."""
        size = blocks.members.shape[1]
        off_middle = (torch.arange(size, device=trust.device) - size // 2).abs()
        best = (trust.detach()[:, blocks.members] - self.OFF_MIDDLE_COST * off_middle).argmax(2, keepdim=True)
        return blocks.members.expand(trust.shape[0], -1, -1).gather(2, best)[..., 0]

    def learn_patterns(self, scene: Scene, anchors: Visit, saliency: Tensor) -> Patterns:
        """Draw the patterns of the `anchors`, as all frames' `(B, T, N)` `saliency` labels them."""
        saliency, (height, width) = saliency.flatten(0, 1)[anchors.frames], scene.labels.shape[2:]
        # A disc of root-mean-square radius r has the area 2 pi r ** 2.
        expected = 2 * math.pi * min(height, width) / max(height, width) * anchors.radius.square()
        return self.patterns(scene, anchors, self.labelling(saliency, anchors.areas, expected), saliency)

    def build_models(self, patterns: Patterns, trust: Tensor, earlier: Patterns | None) -> Patterns:
        """Return each block's model, from the anchors' patterns and `(B, R)` `trust`, and any `earlier` anchors."""
        blocks = trust.shape[1]
        if earlier is not None:
            patterns = concatenate_patterns([earlier, patterns])
            trust = F.pad(trust, [earlier.weight.shape[1], 0], value=1.0)
        return self.appearance.build(patterns, trust, blocks)

    def forward(self, scene: Scene, features: Tensor, low_level: Tensor, earlier: Patterns | None = None) -> Learned:
        """Improve `low_level`, `(B, T, N)`, by `(B, T, N, F)` features. `earlier` is from a stream's last window."""
        (clips, count, _), areas = low_level.shape, scene.regions.areas
        blocks = split_into_blocks(count, self.block_length, low_level.device)

        # 1. Robust PCA finds the frames whose labels look as the others' do.
        marked_area = (low_level * areas).sum(2).flatten()
        labels = self.labelling(low_level.flatten(0, 1), areas.flatten(0, 1), marked_area).view_as(low_level)
        sparse = self.coherency(scene, features, labels)

        # 2. The flow carries the object from those frames into the others.
        carried = self.carrying(scene, low_level, sparse)
        frames = self.describe_frames(scene, features, carried.saliency, blocks)

        # 3. The most trusted frame of each block gives the patterns.
        anchor_numbers = self.choose_anchors(carried.trust, blocks)
        anchors = _select_frames(frames, flat_index(anchor_numbers, count).flatten())
        patterns = self.learn_patterns(scene, anchors, carried.saliency)
        anchor_trust = carried.trust.gather(1, anchor_numbers)
        models = self.build_models(split_by_clip(patterns, clips), anchor_trust, earlier)

        # 4. The patterns vote on every frame, and the result is blended with the frame's own map.
        own_blocks = (blocks.positions // blocks.members.shape[1]).expand(clips, -1)
        model_rows = flat_index(own_blocks, blocks.members.shape[0]).flatten()
        carried_share = self.CARRIED_SHARE * carried.reach
        fused = transferred = low_level
        for later_rounds in range(self.rounds - 1, -1, -1):
            expected = fused.flatten(0, 1) if later_rounds > 0 else None  # Only an update needs the residuals.
            votes = self.vote(frames.targets, models, model_rows, clips, expected)
            transferred = votes["saliency"].view_as(fused) * (1 - carried_share[..., None])
            transferred = transferred.add(carried.saliency, alpha=self.CARRIED_SHARE)
            fused = self.fusion(low_level, transferred, areas)
            if later_rounds > 0:
                patterns = self.learn_patterns(scene, anchors, fused)
                models = self.appearance(models, votes["residuals"].view(clips, count, -1), blocks, patterns)

        # 5. An object that has gone is not put back.
        presence = self.presence(fused, areas, carried.has_object)[..., None]
        weights = patterns.weight * (anchor_trust.view(-1, 1) > self.LEAST_TRUST)
        kept = split_by_clip(Patterns(patterns.features, patterns.places, patterns.saliency, weights), clips)
        return Learned(fused * presence, transferred * presence, labels, sparse, anchor_numbers, kept)
