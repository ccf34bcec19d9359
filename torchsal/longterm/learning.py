"""Self-adaptive learning: label, pick anchors, and sweep outward from all of them at once."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..vision.blocks import FrameBlocks, split_into_blocks
from ..vision.scene import Scene
from ..vision.tensors import flat_index
from .appearance import Appearance, AppearanceModel
from .blending import Blending, MedianBlending
from .coherency import LowRankCoherency
from .patterns import Patterns, PatternSampler, Targets, Visit, concatenate_patterns, split_by_clip
from .rings import TouchingRings
from .shape import SaliencyShape, SoftLabelling
from .transfer import Transfer, VotingStage


class Learned(NamedTuple):
    """What the learning found in `B` clips of `T` frames in `R` blocks.

    Attributes:
        saliency: `(B, T, N)` the fused map of Eq. 7.
        transferred: `(B, T, N)` the map of Eq. 6.
        labels: `(B, T, N)` the first labelling.
        sparse: `(B, T)` the sparse norms of Eq. 3.
        anchors: `(B, R)` frame numbers.
        patterns: the anchors' patterns, with the leading sizes `(B, R)`.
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


def order_from_anchors(blocks: FrameBlocks, costs: Tensor) -> tuple[Tensor, Tensor]:
    """Visit each block's anchor, the frame with the least of `(B, T)` costs, and then the others, the nearest first.

    Returns the `(B * R, L)` visits as indices among all `B * T` frames, and each frame's position in their `flatten()`.
    """
    clips, count, size = costs.shape[0], costs.shape[1], blocks.members.shape[1]
    anchors = costs[:, blocks.members].masked_fill(~blocks.valid, float("inf")).argmin(2, keepdim=True)
    offsets = torch.arange(size, device=anchors.device) - anchors
    order = (2 * offsets.abs() + (offsets < 0) + 4 * size * ~blocks.valid).argsort(dim=2)
    visits = flat_index(blocks.members.expand(clips, -1, -1).gather(2, order), count).flatten(0, 1)
    ranks = flat_index(order.argsort(dim=2).flatten(0, 1), size)
    return visits, ranks.view(clips, -1)[:, blocks.positions].flatten()


class SelfLearning(VotingStage):
    """Sec. IV and V: learn the object's patterns from its trusted frames, and transfer them to the others.

    Args:
        shape: from the scene, `(B, T, N)` saliency and the `FrameBlocks` to a `Shape`.
        labelling: from `(V, N)` saliency and areas, and the `(V,)` area of the shape, to `(V, N)` labels.
        rings: from the scene and the shape to `Rings`.
        patterns: from the scene, a `Visit`, and its `(V, N)` labels and saliency to `Patterns`.
        coherency: from the scene, the features and `(B, T, N)` labels to how far to distrust each frame.
        transfer: from `Targets` and `Patterns` to `Votes`.
        fusion: weighs the transferred map against the low-level one.
        appearance: keeps the patterns.
        block_length: the most frames that share an anchor, and so the number of sequential steps.
    """

    OFF_MIDDLE_COST = 1e-3  # An anchor's cost for each frame from its block's middle. It only breaks ties.
    MIN_CERTAINTY = 0.5  # A frame whose motion is less certain is an anchor only if its block has no other.
    RECENT_FRAMES = 2  # The patterns of this many of the latest frames vote beside the model's.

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
        block_length: int = 4,
    ) -> None:
        super().__init__(transfer or Transfer())
        self.shape = shape or SaliencyShape()
        self.labelling = labelling or SoftLabelling()
        self.rings = rings or TouchingRings()
        self.patterns = patterns or PatternSampler()
        self.coherency = coherency or LowRankCoherency()
        self.fusion = fusion or MedianBlending()
        self.appearance = appearance or AppearanceModel()
        self.block_length = block_length

    def describe_frames(self, scene: Scene, features: Tensor, low_level: Tensor, blocks: FrameBlocks) -> Visit:
        """Return a visit to all `B * T` frames, from which each step selects its own."""
        shape = self.shape(scene, low_level, blocks)
        rings = self.rings(scene, shape)
        places = (scene.regions.centres - shape.centre[:, :, None]) / shape.radius[..., None, None]
        targets = Targets(features.flatten(0, 1), places.flatten(0, 1), rings.members, rings.gates)
        frames = torch.arange(shape.radius.numel(), device=places.device)
        return Visit(frames, targets, scene.regions.areas.flatten(0, 1), shape.radius.flatten())

    def label(self, scene: Scene, visit: Visit, saliency: Tensor) -> Tensor:
        """Return `(V, N)` labels for the visited frames' `(V, N)` saliency."""
        height, width = scene.labels.shape[2], scene.labels.shape[3]
        disc = math.pi * min(height, width) / max(height, width)  # Of radius 1, as a fraction of the frame.
        return self.labelling(saliency, visit.areas, disc * visit.radius.square())

    def anchor_costs(self, scene: Scene, sparse: Tensor, blocks: FrameBlocks) -> Tensor:
        """Return `(B, T)`: how far each frame is distrusted as its block's anchor."""
        size = blocks.members.shape[1]
        off_middle = (blocks.positions % size - size // 2).abs()
        return sparse.detach() + self.OFF_MIDDLE_COST * off_middle + (scene.motion.certainty < self.MIN_CERTAINTY)

    def sweep(
        self,
        scene: Scene,
        frames: Visit,
        visits: Tensor,
        low_level: Tensor,
        blend: Tensor,
        model: Appearance,
        anchors: Patterns,
    ) -> tuple[Tensor, Tensor]:
        """Visit the `frames` in turn. Returns the fused and transferred maps, in the order of `visits.flatten()`."""
        recent, steps = [anchors], visits.shape[1]
        fused: list[Tensor] = []
        transferred: list[Tensor] = []
        for step, rows in enumerate(visits.unbind(1)):
            visit, initial = _select_frames(frames, rows), low_level[rows]
            renews = step > 0 and step < steps - self.RECENT_FRAMES  # Later patterns vote as recent ones to the end.
            voters = concatenate_patterns([model.patterns] + recent[-self.RECENT_FRAMES :])
            votes = self.vote(visit.targets, voters, scene.labels.shape[0], model.buffers.shape[1] if renews else 0)
            transferred.append(votes.saliency)
            fused.append(self.fusion(initial, votes.saliency, blend[rows]))
            if step > 0 and step < steps - 1:
                recent.append(self.patterns(scene, visit, self.label(scene, visit, fused[-1]), fused[-1]))
            if renews:
                model = self.appearance(model, votes, initial, recent[-1], step)
        return torch.stack(fused, 1).flatten(0, 1), torch.stack(transferred, 1).flatten(0, 1)

    def forward(self, scene: Scene, features: Tensor, low_level: Tensor, carried: Patterns | None = None) -> Learned:
        """Improve `low_level`, `(B, T, N)`, by `(B, T, N, F)` features. `carried` is from earlier anchors."""
        clips, count, _ = low_level.shape
        blocks, initial = split_into_blocks(count, self.block_length, low_level.device), low_level.flatten(0, 1)
        all_frames = self.describe_frames(scene, features, low_level, blocks)
        labels = self.label(scene, all_frames, initial)
        sparse = self.coherency(scene, features, labels.view_as(low_level))

        visits, positions = order_from_anchors(blocks, self.anchor_costs(scene, sparse, blocks))
        anchors = visits[:, 0]
        anchor_patterns = self.patterns(scene, _select_frames(all_frames, anchors), labels[anchors], initial[anchors])
        by_clip = split_by_clip(anchor_patterns, clips)
        anchor_pool = by_clip if carried is None else concatenate_patterns([carried, by_clip])
        model = self.appearance.build(anchor_pool, blocks.members.shape[0])

        blend = self.fusion.blend(sparse).flatten(0, 1)
        fused, transferred = self.sweep(scene, all_frames, visits, initial, blend, model, anchor_patterns)
        return Learned(
            saliency=fused[positions].view_as(low_level),
            transferred=transferred[positions].view_as(low_level),
            labels=labels.view_as(low_level),
            sparse=sparse,
            anchors=(anchors % count).view(clips, -1),
            patterns=by_clip,
        )
