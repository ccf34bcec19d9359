"""Self-adaptive learning: label, pick anchors, and sweep outward from all of them at once."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..vision.blocks import FrameBlocks, VisitOrder, order_from_anchors, split_into_blocks
from ..vision.scene import Scene
from .appearance import Appearance, AppearanceModel
from .blending import Blending, MedianBlending
from .coherency import LowRankCoherency
from .labelling import SoftLabelling
from .patterns import Patterns, PatternSampler, Targets, Visit, concatenate_patterns, reshape_patterns
from .rings import TouchingRings
from .shape import SaliencyShape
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
    return Visit(
        all_frames.frames[rows],
        Targets(features, places, rings, gates),
        all_frames.areas[rows],
        all_frames.radius[rows],
    )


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

    def order_visits(self, scene: Scene, sparse: Tensor, blocks: FrameBlocks) -> VisitOrder:
        """Make each block's most trusted frame its anchor, and order the others outward from it."""
        size = blocks.members.shape[1]
        off_middle = (blocks.positions % size - size // 2).abs()
        distrust = sparse.detach() + self.OFF_MIDDLE_COST * off_middle + (scene.motion.certainty < self.MIN_CERTAINTY)
        return order_from_anchors(blocks, distrust)

    def sweep(
        self,
        scene: Scene,
        all_frames: Visit,
        low_level: Tensor,
        blend: Tensor,
        schedule: VisitOrder,
        model: Appearance,
        anchors: Patterns,
    ) -> tuple[Tensor, Tensor]:
        """Visit the frames in turn. Returns the fused and the transferred maps, with the rows of `all_frames`."""
        recent, steps = [anchors], schedule.visits.shape[1]
        fused: list[Tensor] = []
        transferred: list[Tensor] = []
        for step, rows in enumerate(schedule.visits.unbind(1)):
            visit, initial = _select_frames(all_frames, rows), low_level[rows]
            renews = (
                step > 0 and step < steps - self.RECENT_FRAMES
            )  # Later frames' patterns vote as recent ones to the end.
            voting_patterns, scored_count = (
                concatenate_patterns([model.patterns] + recent[-self.RECENT_FRAMES :]),
                model.buffers.shape[1] if renews else 0,
            )
            votes = self.vote(visit.targets, voting_patterns, scene.labels.shape[0], scored_count)
            transferred.append(votes.saliency)
            fused.append(self.fusion(initial, votes.saliency, blend[rows]))
            if step > 0 and step < steps - 1:
                recent.append(self.patterns(scene, visit, self.label(scene, visit, fused[-1]), fused[-1]))
            if renews:
                model = self.appearance(model, votes, initial, recent[-1], step)
        positions = schedule.positions
        return torch.stack(fused, 1).flatten(0, 1)[positions], torch.stack(transferred, 1).flatten(0, 1)[positions]

    def forward(self, scene: Scene, features: Tensor, low_level: Tensor, carried: Patterns | None = None) -> Learned:
        """Improve `low_level`, `(B, T, N)`, by `(B, T, N, F)` features. `carried` is from earlier anchors."""
        clips, count, _ = low_level.shape
        blocks, initial = split_into_blocks(count, self.block_length, low_level.device), low_level.flatten(0, 1)
        all_frames = self.describe_frames(scene, features, low_level, blocks)
        labels = self.label(scene, all_frames, initial)
        sparse = self.coherency(scene, features, labels.view_as(low_level))

        schedule = self.order_visits(scene, sparse, blocks)
        anchors = schedule.visits[:, 0]
        anchor_patterns = self.patterns(scene, _select_frames(all_frames, anchors), labels[anchors], initial[anchors])
        by_clip = reshape_patterns(anchor_patterns, 1, [clips, -1])
        anchor_pool = by_clip if carried is None else concatenate_patterns([carried, by_clip])
        model = self.appearance.build(anchor_pool, blocks.members.shape[0])

        blend = self.fusion.blend(sparse).flatten(0, 1)
        fused, transferred = self.sweep(scene, all_frames, initial, blend, schedule, model, anchor_patterns)
        return Learned(
            saliency=fused.view_as(low_level),
            transferred=transferred.view_as(low_level),
            labels=labels.view_as(low_level),
            sparse=sparse,
            anchors=(anchors % count).view(clips, -1),
            patterns=by_clip,
        )
