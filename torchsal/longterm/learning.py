"""Self-adaptive learning: label, pick anchors, and sweep outward from all of them at once."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..vision.stage import Stage
from .appearance import AppearanceModel
from .batches import frame_batches, outward
from .coherency import LowRankCoherency
from .fusion import Fusion, MedianFusion
from .labelling import SoftLabelling
from .patterns import Patterns, PatternSampler, Targets, combine
from .rings import TouchingRings
from .scene import Scene
from .shape import SaliencyShape
from .transfer import Transfer


class Learned(NamedTuple):
    """What the learning found in `T` frames of `B` batches.

    Attributes:
        saliency: `(T, N)` the fused map of Eq. 7.
        transferred: `(T, N)` the map of Eq. 6.
        labels: `(T, N)` the first labelling.
        sparse: `(T,)` the sparse norms of Eq. 3.
        anchors: `(B,)` frame numbers.
        patterns: the anchors' patterns.
    """

    saliency: Tensor
    transferred: Tensor
    labels: Tensor
    sparse: Tensor
    anchors: Tensor
    patterns: Patterns


class EvenTrust(Stage):
    """Stands in for `LowRankCoherency` to trust all frames alike, so that a batch's middle frame is its anchor."""

    def forward(self, scene: Scene, features: Tensor, labels: Tensor) -> Tensor:
        return torch.zeros_like(labels[:, 0])


def _rows(targets: Targets, frames: Tensor) -> Targets:
    a, b, c, d, e = [field.index_select(0, frames) for field in list(targets)]
    return Targets(a, b, c, d, e)


class SelfLearning(Stage):
    """Sec. IV and V. Each argument but `batch`, the most frames in a batch, is a stage that replaces the default."""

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
        batch: int = 8,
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
        self.batch = batch

    def forward(
        self, scene: Scene, features: Tensor, low_level: Tensor, chunk: int = 4, carried: Patterns | None = None
    ) -> Learned:
        """Improve `low_level`, `(T, N)`, by `(T, N, F)` features. `carried` holds anchors from before the clip."""
        height, width = scene.labels.shape[1], scene.labels.shape[2]
        aspect = max(height, width) / min(height, width)
        batches = frame_batches(low_level.shape[0], self.batch, low_level.device)
        shape = self.shape(scene, low_level, batches)
        rings = self.rings(scene, shape, chunk)
        places = (scene.centres - shape.centre[:, None]) / shape.radius[:, None, None]
        targets = Targets(features, places, scene.areas, rings.members, rings.gates)

        labels = self.labelling(low_level, scene.areas, shape.radius, aspect)
        sparse = self.coherency(scene, features, labels)
        blend = self.fusion.blend(sparse)
        size = batches.members.shape[1]
        off_middle = (batches.slots % size - size // 2).abs()
        order = outward(batches, sparse.detach() + 1e-3 * off_middle + (scene.clarity < 0.5))
        anchors = order.members[:, 0]
        first = self.patterns(scene, shape, anchors, _rows(targets, anchors), labels[anchors], low_level[anchors])

        model = self.appearance.build(first if carried is None else combine([carried, first], 0), anchors.shape[0])
        recent = [first]
        fused: list[Tensor] = []
        transferred: list[Tensor] = []
        for step in range(size):
            frames = order.members[:, step]
            current, before = _rows(targets, frames), low_level[frames]
            votes = self.transfer(current, combine([model.patterns] + recent[-2:]))
            transferred.append(votes.saliency)
            fused.append(self.fusion(before, votes.saliency, blend[frames]))
            if step > 0 and step < size - 1:
                relabelled = self.labelling(fused[-1], current.areas, shape.radius[frames], aspect)
                recent.append(self.patterns(scene, shape, frames, current, relabelled, fused[-1]))
                model = self.appearance(model, votes, before, recent[-1], step)
        maps = [torch.stack(steps, 1).flatten(0, 1)[order.slots] for steps in [fused, transferred]]
        return Learned(maps[0], maps[1], labels, sparse, anchors, first)
