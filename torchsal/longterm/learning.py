"""Self-adaptive learning: label, pick anchors, and sweep outward from all of them at once."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..vision.blocks import Blocks, Schedule, frame_blocks, outward
from ..vision.scene import Scene
from .appearance import Appearance, AppearanceModel
from .blending import Blending, MedianBlending
from .coherency import LowRankCoherency
from .labelling import SoftLabelling
from .patterns import Patterns, PatternSampler, Targets, Visit, combine, regroup
from .rings import TouchingRings
from .shape import SaliencyShape
from .transfer import Transfer, Voting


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


def _at(every: Visit, rows: Tensor) -> Visit:
    """Return the `rows` of a visit to every frame."""
    features, places, rings, gates = [field[rows] for field in list(every.targets)]
    return Visit(every.frames[rows], Targets(features, places, rings, gates), every.areas[rows], every.radius[rows])


class SelfLearning(Voting):
    """Sec. IV and V: learn the object's patterns from its trusted frames, and transfer them to the others.

    Args:
        shape: from the scene, `(B, T, N)` saliency and the `Blocks` to a `Shape`.
        labelling: from `(V, N)` saliency and areas, and the `(V,)` area of the shape, to `(V, N)` labels.
        rings: from the scene and the shape to `Rings`.
        patterns: from the scene, a `Visit`, and its `(V, N)` labels and saliency to `Patterns`.
        coherency: from the scene, the features and `(B, T, N)` labels to how far to distrust each frame.
        transfer: from `Targets` and `Patterns` to `Votes`.
        fusion: weighs the transferred map against the low-level one.
        appearance: keeps the patterns.
        block_length: the most frames that share an anchor, and so the number of sequential steps.
    """

    OFF_MIDDLE = 1e-3  # Between equals, an anchor nearer its block's middle wins by this much a frame.
    MOVING = 0.5  # A frame of less clarity is an anchor only if its block has no other.
    RECENT = 2  # The last frames of a block, whose patterns vote beside the model's.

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

    def every_frame(self, scene: Scene, features: Tensor, low_level: Tensor, blocks: Blocks) -> Visit:
        """Return a visit to all `B * T` frames, for the steps to pick from."""
        shape = self.shape(scene, low_level, blocks)
        rings = self.rings(scene, shape)
        places = (scene.regions.centres - shape.centre[:, :, None]) / shape.radius[..., None, None]
        targets = Targets(features.flatten(0, 1), places.flatten(0, 1), rings.members, rings.gates)
        frames = torch.arange(shape.radius.numel(), device=places.device)
        return Visit(frames, targets, scene.regions.areas.flatten(0, 1), shape.radius.flatten())

    def label(self, scene: Scene, visit: Visit, saliency: Tensor) -> Tensor:
        height, width = scene.labels.shape[2], scene.labels.shape[3]
        disc = math.pi * min(height, width) / max(height, width)  # Of radius 1, as a fraction of the frame.
        return self.labelling(saliency, visit.areas, disc * visit.radius.square())

    def plan(self, scene: Scene, sparse: Tensor, blocks: Blocks) -> Schedule:
        size = blocks.members.shape[1]
        off_middle = (blocks.slots % size - size // 2).abs()
        distrust = sparse.detach() + self.OFF_MIDDLE * off_middle + (scene.motion.clarity < self.MOVING)
        return outward(blocks, distrust)

    def sweep(
        self,
        scene: Scene,
        every: Visit,
        low_level: Tensor,
        blend: Tensor,
        schedule: Schedule,
        model: Appearance,
        anchors: Patterns,
    ) -> tuple[Tensor, Tensor]:
        """Visit the frames in turn. Returns the fused and the transferred maps, with the rows of `every`."""
        recent, steps = [anchors], schedule.visits.shape[1]
        fused: list[Tensor] = []
        transferred: list[Tensor] = []
        for step, rows in enumerate(schedule.visits.unbind(1)):
            visit, before = _at(every, rows), low_level[rows]
            renews = step > 0 and step < steps - self.RECENT  # Later frames' patterns vote as recent ones to the end.
            voters, judged = combine([model.patterns] + recent[-self.RECENT :]), model.buffers.shape[1] if renews else 0
            votes = self.vote(visit.targets, voters, scene.labels.shape[0], judged)
            transferred.append(votes.saliency)
            fused.append(self.fusion(before, votes.saliency, blend[rows]))
            if step > 0 and step < steps - 1:
                recent.append(self.patterns(scene, visit, self.label(scene, visit, fused[-1]), fused[-1]))
            if renews:
                model = self.appearance(model, votes, before, recent[-1], step)
        slots = schedule.slots
        return torch.stack(fused, 1).flatten(0, 1)[slots], torch.stack(transferred, 1).flatten(0, 1)[slots]

    def forward(self, scene: Scene, features: Tensor, low_level: Tensor, carried: Patterns | None = None) -> Learned:
        """Improve `low_level`, `(B, T, N)`, by `(B, T, N, F)` features. `carried` is from earlier anchors."""
        clips, count, _ = low_level.shape
        blocks, before = frame_blocks(count, self.block_length, low_level.device), low_level.flatten(0, 1)
        every = self.every_frame(scene, features, low_level, blocks)
        labels = self.label(scene, every, before)
        sparse = self.coherency(scene, features, labels.view_as(low_level))

        schedule = self.plan(scene, sparse, blocks)
        anchors = schedule.visits[:, 0]
        first = self.patterns(scene, _at(every, anchors), labels[anchors], before[anchors])
        by_clip = regroup(first, 1, [clips, -1])
        known = by_clip if carried is None else combine([carried, by_clip])
        model = self.appearance.build(known, blocks.members.shape[0])

        blend = self.fusion.blend(sparse).flatten(0, 1)
        fused, transferred = self.sweep(scene, every, before, blend, schedule, model, first)
        return Learned(
            saliency=fused.view_as(low_level),
            transferred=transferred.view_as(low_level),
            labels=labels.view_as(low_level),
            sparse=sparse,
            anchors=(anchors % count).view(clips, -1),
            patterns=by_clip,
        )
