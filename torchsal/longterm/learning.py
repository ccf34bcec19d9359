"""Self-adaptive learning: label, pick anchors, and sweep outward from all of them at once."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..vision.batched import fill
from ..vision.stage import Stage
from .appearance import AppearanceModel, Model
from .batches import frame_batches, outward
from .coherency import LowRankCoherency
from .fusion import Fusion, MedianFusion
from .labelling import SoftLabelling
from .patterns import Patterns, PatternSampler, Targets, combine
from .rings import TouchingRings
from .scene import Scene
from .shape import SaliencyShape, Shape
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

    def forward(self, scene: Scene, features: Tensor, labels: Tensor, chunk: int = 4) -> Tensor:
        return torch.zeros_like(labels[:, 0])


def _some(patterns: Patterns, start: int, count: int) -> Patterns:
    a, b, c, d = [field[start : start + count] for field in list(patterns)]
    return Patterns(a, b, c, d)


def _aspect(scene: Scene) -> float:
    return max(scene.labels.shape[1], scene.labels.shape[2]) / min(scene.labels.shape[1], scene.labels.shape[2])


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

    def sweep(
        self, scene: Scene, shape: Shape, fields: list[Tensor], visits: Tensor, model: Model, first: Patterns
    ) -> list[Tensor]:
        """Visit the `(steps, B)` frames of some batches. Returns their `(B, steps, N)` fused and transferred maps."""
        by_step, recent = [field[visits].unbind(0) for field in fields], [first]
        fused: list[Tensor] = []
        transferred: list[Tensor] = []
        for step, frames in enumerate(visits.unbind(0)):
            a, b, c, d, e, low_level, blend, radius = [field[step] for field in by_step]
            targets = Targets(a, b, c, d, e)
            votes = self.transfer(targets, combine([model.patterns] + recent[-2:]))
            transferred.append(votes.saliency)
            fused.append(self.fusion(low_level, votes.saliency, blend))
            if step > 0 and step < visits.shape[0] - 1:
                labels = self.labelling(fused[-1], targets.areas, radius, _aspect(scene))
                recent.append(self.patterns(scene, shape, frames, targets, labels, fused[-1]))
                model = self.appearance(model, votes, low_level, recent[-1], step)
        return [torch.stack(fused, 1), torch.stack(transferred, 1)]

    def forward(
        self, scene: Scene, features: Tensor, low_level: Tensor, chunk: int = 4, carried: Patterns | None = None
    ) -> Learned:
        """Improve `low_level`, `(T, N)`, by `(T, N, F)` features. `carried` holds anchors from before the clip."""
        batches = frame_batches(low_level.shape[0], self.batch, low_level.device)
        shape = self.shape(scene, low_level, batches)
        rings = self.rings(scene, shape, chunk)
        places = (scene.centres - shape.centre[:, None]) / shape.radius[:, None, None]
        targets = Targets(features, places, scene.areas, rings.members, rings.gates)

        labels = self.labelling(low_level, scene.areas, shape.radius, _aspect(scene))
        sparse = self.coherency(scene, features, labels, chunk)
        blend = self.fusion.blend(sparse)
        size = batches.members.shape[1]
        off_middle = (batches.slots % size - size // 2).abs()
        order = outward(batches, sparse.detach() + 1e-3 * off_middle + (scene.clarity < 0.5))
        anchors = order.members[:, 0]
        a, b, c, d, e = [field[anchors] for field in list(targets)]
        first = self.patterns(scene, shape, anchors, Targets(a, b, c, d, e), labels[anchors], low_level[anchors])
        model = self.appearance.build(first if carried is None else combine([carried, first], 0), anchors.shape[0])

        fields = list(targets) + [low_level, blend, shape.radius]
        swept: list[Tensor] = []
        for start in range(0, anchors.shape[0], chunk):
            own = Model(_some(model.patterns, start, chunk), model.buffers[start : start + chunk])
            visits = order.members[start : start + chunk].T
            some = self.sweep(scene, shape, fields, visits, own, _some(first, start, chunk))
            swept = fill(swept, some, start, anchors.shape[0])
        fused, transferred = [maps.flatten(0, 1)[order.slots] for maps in swept]
        return Learned(fused, transferred, labels, sparse, anchors, first)
