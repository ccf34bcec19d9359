"""Self-adaptive learning: label, pick anchors, and sweep outward from all of them at once."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..runtime.chunks import Chunk, Chunked
from ..vision.batched import object_rows
from ..vision.blocks import Blocks, Schedule, frame_blocks, outward
from ..vision.scene import Scene
from .appearance import Appearance, AppearanceModel
from .coherency import LowRankCoherency
from .fusion import Fusion, MedianFusion
from .labelling import SoftLabelling
from .patterns import Patterns, PatternSampler, Targets, Visit, combine, regroup, shot_patterns
from .rings import TouchingRings
from .shape import SaliencyShape
from .transfer import Transfer, Votes


class Learned(NamedTuple):
    """What the learning found of `K` objects, in `B` clips of `T` frames in `R` blocks.

    Attributes:
        saliency: `(B, K, T, N)` the fused map of Eq. 7.
        transferred: `(B, K, T, N)` the map of Eq. 6.
        likeness: `(B, K, T, N)` how much each superpixel looks like the object, wherever it lies; or zeros.
        labels: `(B, K, T, N)` the first labelling.
        sparse: `(B, K, T)` the sparse norms of Eq. 3.
        anchors: `(B, K, R)` frame numbers.
        patterns: the anchors' patterns, with the leading sizes `(B, K, R)`.
    """

    saliency: Tensor
    transferred: Tensor
    likeness: Tensor
    labels: Tensor
    sparse: Tensor
    anchors: Tensor
    patterns: Patterns


def _at(every: Visit, rows: Tensor) -> Visit:
    """Return the `rows` of a visit to every frame."""
    features, places, rings, gates = [field[rows] for field in list(every.targets)]
    return Visit(every.frames[rows], Targets(features, places, rings, gates), every.areas[rows], every.radius[rows])


class SelfLearning(Chunked):
    """Sec. IV and V: learn each object's patterns from its trusted frames, and transfer them to the others.

    Args:
        shape: from the scene, `(B, K, T, N)` saliency and the `Blocks` to a `Shape`.
        labelling: from `(V, N)` saliency and areas, and the `(V,)` area of the shape, to `(V, N)` labels.
        rings: from the scene and the shape to `Rings`.
        patterns: from the scene, a `Visit`, and its `(V, N)` labels and saliency to `Patterns`.
        coherency: from the scene, the features and `(B, K, T, N)` labels to how far to distrust each frame.
        transfer: from `Targets` and `Patterns` to `Votes`.
        fusion: weighs the transferred map against the low-level one.
        appearance: keeps the patterns.
        block_length: the most frames that share an anchor, and so the number of sequential steps.
        recalled: patterns of the whole shot that vote in a second round, for `likeness`. 0 leaves that out.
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
        fusion: Fusion | None = None,
        appearance: AppearanceModel | None = None,
        block_length: int = 5,
        recalled: int = 64,
    ) -> None:
        super().__init__()
        self.shape = shape or SaliencyShape()
        self.labelling = labelling or SoftLabelling()
        self.rings = rings or TouchingRings()
        self.patterns = patterns or PatternSampler()
        self.coherency = coherency or LowRankCoherency()
        self.transfer = transfer or Transfer()
        self.fusion = fusion or MedianFusion()
        self.appearance = appearance or AppearanceModel()
        self.block_length, self.recalled = block_length, recalled

    def every_frame(self, scene: Scene, features: Tensor, low_level: Tensor, blocks: Blocks) -> Visit:
        """Return a visit to all `B * K * T` frames, for the steps to pick from."""
        clips, objects, count, _ = low_level.shape
        shape = self.shape(scene, low_level, blocks)
        rings = self.rings(scene, shape)
        places = (scene.regions.centres[:, None] - shape.centre[:, :, :, None]) / shape.radius[..., None, None]
        targets = Targets(object_rows(features, objects), places.flatten(0, 2), rings.members, rings.gates)
        frames = object_rows(torch.arange(clips * count, device=places.device).view(clips, count), objects)
        return Visit(frames, targets, object_rows(scene.regions.areas, objects), shape.radius.flatten())

    def label(self, scene: Scene, visit: Visit, saliency: Tensor) -> Tensor:
        height, width = scene.labels.shape[2], scene.labels.shape[3]
        disc = math.pi * min(height, width) / max(height, width)  # Of radius 1, as a fraction of the frame.
        return self.labelling(saliency, visit.areas, disc * visit.radius.square())

    def plan(self, scene: Scene, sparse: Tensor, blocks: Blocks) -> Schedule:
        size = blocks.members.shape[1]
        off_middle = (blocks.slots % size - size // 2).abs()
        distrust = sparse.detach() + self.OFF_MIDDLE * off_middle + (scene.motion.clarity[:, None] < self.MOVING)
        return outward(blocks, distrust.flatten(0, 1))

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        rows = chunk.rows
        targets = Targets(rows["features"], rows["places"], rows["rings"], rows["gates"])
        votes = self.transfer(targets, Patterns(rows["voters"], rows["voter_places"], rows["votes"], rows["voices"]))
        return {"saliency": votes.saliency, "shares": votes.shares}

    def vote(self, targets: Targets, patterns: Patterns, clips: int) -> Votes:
        rows = {"features": targets.features, "places": targets.places, "rings": targets.rings, "gates": targets.gates}
        rows["voters"], rows["voter_places"], rows["votes"], rows["voices"] = patterns
        found = self.in_chunks(Chunk(rows, {}, []), clips)
        return Votes(found["saliency"], found["shares"])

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
            votes = self.vote(visit.targets, combine([model.patterns] + recent[-self.RECENT :]), scene.labels.shape[0])
            transferred.append(votes.saliency)
            fused.append(self.fusion(before, votes.saliency, blend[rows]))
            if step > 0 and step < steps - 1:
                recent.append(self.patterns(scene, visit, self.label(scene, visit, fused[-1]), fused[-1]))
            if step > 0 and step < steps - self.RECENT:  # Later frames' patterns vote as recent ones to the end.
                model = self.appearance(model, votes, before, recent[-1], step)
        slots = schedule.slots
        return torch.stack(fused, 1).flatten(0, 1)[slots], torch.stack(transferred, 1).flatten(0, 1)[slots]

    def likeness(self, scene: Scene, every: Visit, labels: Tensor) -> Tensor:
        """Let patterns from all of a shot's `(B, K, T, N)` labels vote on every frame, by look and topology alone."""
        clips, count = labels.shape[0], labels.shape[2]
        known = shot_patterns(scene, every.targets.features, labels, self.recalled)
        features, places, votes, voices = [field.repeat_interleave(count, 0) for field in list(known)]
        anywhere = Targets(
            every.targets.features, torch.zeros_like(every.targets.places), every.targets.rings, every.targets.gates
        )
        return self.vote(anywhere, Patterns(features, places, votes, voices), clips).saliency.view_as(labels)

    def forward(self, scene: Scene, features: Tensor, low_level: Tensor, carried: Patterns | None = None) -> Learned:
        """Improve `low_level`, `(B, K, T, N)`, by `(B, T, N, F)` features. `carried` is from earlier anchors."""
        clips, objects, count, _ = low_level.shape
        blocks, before = frame_blocks(count, self.block_length, low_level.device), low_level.flatten(0, 2)
        every = self.every_frame(scene, features, low_level, blocks)
        labels = self.label(scene, every, before)
        sparse = self.coherency(scene, features, labels.view_as(low_level))

        schedule = self.plan(scene, sparse, blocks)
        anchors = schedule.visits[:, 0]
        first = self.patterns(scene, _at(every, anchors), labels[anchors], before[anchors])
        by_object = regroup(first, 1, [clips, objects, -1])
        known = by_object if carried is None else combine([carried, by_object], 2)
        model = self.appearance.build(regroup(known, 2, [-1]), blocks.members.shape[0])

        blend = self.fusion.blend(sparse).flatten(0, 2)
        fused, transferred = self.sweep(scene, every, before, blend, schedule, model, first)
        likeness = torch.zeros_like(low_level)
        if self.recalled > 0:
            likeness = self.likeness(scene, every, self.label(scene, every, fused).view_as(low_level))
        return Learned(
            saliency=fused.view_as(low_level),
            transferred=transferred.view_as(low_level),
            likeness=likeness,
            labels=labels.view_as(low_level),
            sparse=sparse,
            anchors=(anchors % count).view(clips, objects, -1),
            patterns=by_object,
        )
