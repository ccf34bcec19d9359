"""Patterns: superpixels described together with three others around them."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..runtime.stage import Stage, seeded_uniform
from ..vision.scene import Scene
from ..vision.tensors import batch_index


class Targets(NamedTuple):
    """The superpixels of `V` frames, as the transfer sees them.

    Attributes:
        features: `(V, N, F)` of any width.
        places: `(V, N, 2)` from the object's centre, in units of its radius.
        rings: `(V, N, M)` int32, the superpixels around each, padded with -1.
        gates: `(V, N, M)` factors on the distances to those, as in `Rings`.
    """

    features: Tensor
    places: Tensor
    rings: Tensor
    gates: Tensor


class Visit(NamedTuple):
    """`V` frames that the learning works on together: all frames, or the anchors.

    Attributes:
        frames: `(V,)` their rows among the scene's `B * T` frames.
        targets: their superpixels.
        areas: `(V, N)` as fractions of the frame.
        radius: `(V,)` the object's, in short sides.
    """

    frames: Tensor
    targets: Targets
    areas: Tensor
    radius: Tensor


class Patterns(NamedTuple):
    """`P` patterns for each of `V` frames or models.

    Attributes:
        features: `(V, P, 1 + C, F)`, the superpixel's own and then those of its `C` constraints.
        places: `(V, P, 2)` as in `Targets`.
        saliency: `(V, P)` what each votes for.
        weight: `(V, P)` the weight of its vote; 0 for padding.
    """

    features: Tensor
    places: Tensor
    saliency: Tensor
    weight: Tensor


def select_patterns(patterns: Patterns, index: Tensor) -> Patterns:
    """Return the patterns at `index`, `(V, n)`."""
    rows = torch.arange(index.shape[0], device=index.device)[:, None]
    features, places, saliency, weight = [field[rows, index] for field in list(patterns)]
    return Patterns(features, places, saliency, weight)


def split_by_clip(patterns: Patterns, clips: int) -> Patterns:
    """Give patterns the leading sizes `(clips, V / clips)`."""
    features, places, saliency, weight = [field.unflatten(0, [clips, -1]) for field in list(patterns)]
    return Patterns(features, places, saliency, weight)


def concatenate_patterns(groups: list[Patterns]) -> Patterns:
    return Patterns(
        torch.cat([group.features for group in groups], 1),
        torch.cat([group.places for group in groups], 1),
        torch.cat([group.saliency for group in groups], 1),
        torch.cat([group.weight for group in groups], 1),
    )


class NeighbourConstraints(Stage):
    """The `count` neighbours with the longest shared borders, so that a true match in a ring can cost nothing."""

    def __init__(self, count: int = 3) -> None:
        super().__init__()
        self.count = count

    def forward(self, scene: Scene, visit: Visit, chosen: Tensor, labels: Tensor) -> Tensor:
        return scene.neighbours.indices.flatten(0, 1)[visit.frames[:, None], chosen][:, :, : self.count]


class PatternSampler(Stage):
    """Draw `count` patterns from each frame: about half from the object, and half from the background near it.

    Args:
        constraints: a module from the scene, the `Visit`, the `(V, P)` chosen superpixels and the `(V, N)` labels to
            the `(V, P, C)` superpixels that are their constraints.
        count: patterns for each frame.
        seed: for the draws.
    """

    NEAR = 2.0  # The distance from the object's centre, in its radii, at which background is drawn half as often.
    FAR_ODDS = 0.01  # The odds of drawing background far from the object, against 1 near it.
    LEAST_AREA = 1e-4  # An object or background smaller than this share of the frame gets less than its half.

    draws: Tensor

    def __init__(self, constraints: nn.Module | None = None, count: int = 64, seed: int = 0) -> None:
        super().__init__()
        self.constraints, self.count = constraints or NeighbourConstraints(), count
        self.register_buffer("draws", -1 / seeded_uniform(seed, 4093).log())  # A prime, so that frames differ.

    def forward(self, scene: Scene, visit: Visit, labels: Tensor, saliency: Tensor) -> Patterns:
        """Take the `(V, N)` labels and saliency of the visited frames. A pattern votes its label alone."""
        regions, targets = labels.shape[1], visit.targets
        nearness = self.NEAR**4 / (self.NEAR**4 + targets.places.square().sum(2).square()) + self.FAR_ODDS
        odds = torch.stack([labels, (1 - labels) * nearness]) * visit.areas
        odds = (odds / (odds.sum(2, keepdim=True) + self.LEAST_AREA)).sum(0)
        frame_index = visit.frames[:, None] % scene.labels.shape[1]  # In the clip, so that a batch changes nothing.
        draw_index = torch.arange(regions, device=labels.device).add(frame_index, alpha=regions) % self.draws.shape[0]
        priority, chosen = (odds * self.draws[draw_index]).topk(min(self.count, regions), 1)
        members = torch.cat([chosen[..., None], self.constraints(scene, visit, chosen, labels)], 2)
        # A pattern weighs as much as the area that it stands for, or the oversampled object would grow.
        weights = (priority > 0) * (visit.areas / (odds + 1e-9)).gather(1, chosen)
        votes = labels.gather(1, chosen)
        return Patterns(batch_index(targets.features, members), batch_index(targets.places, chosen), votes, weights)
