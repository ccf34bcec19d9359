"""What looks like the object, anywhere in a shot."""

import torch
from torch import Tensor, nn

from ..vision.scene import Scene
from ..vision.tensors import batch_index, systematic_sample
from .patterns import Patterns, Targets
from .rings import touching_rings
from .transfer import Transfer, VotingStage


class Resemblance(VotingStage):
    """Let patterns from all over a shot vote on every frame, by appearance and topology but not by place.

    Args:
        transfer: in place of `Transfer()`.
        count: patterns, of which half are the object's. Those come from the frames in which something moves.
        constraints: how many of its neighbours a pattern has.
    """

    BACKGROUND_WEIGHT = 3.0  # The weight of a background pattern's vote, against 1. There is more background.

    def __init__(self, transfer: nn.Module | None = None, count: int = 64, constraints: int = 3) -> None:
        super().__init__(transfer or Transfer(spatial=None))
        self.count, self.constraints = count, constraints

    def patterns(self, scene: Scene, features: Tensor, labels: Tensor) -> Patterns:
        """Draw each clip's patterns, at even steps through its labelled and its unlabelled area."""
        clips, regions, half = labels.shape[0], labels.shape[2], self.count // 2
        moving = scene.motion.certainty[..., None] + 1e-2
        odds = (torch.stack([labels * moving, 1 - labels], 1) * scene.regions.areas[:, None]).flatten(2)
        chosen = systematic_sample(odds, half).flatten(1)
        neighbours = batch_index(scene.neighbours.indices.flatten(1, 2), chosen)[:, :, : self.constraints]
        members = torch.cat([chosen[..., None], neighbours + (chosen - chosen % regions)[..., None]], 2)
        weights = torch.cat([labels.new_ones(clips, half), labels.new_full([clips, half], self.BACKGROUND_WEIGHT)], 1)
        votes = labels.flatten(1).gather(1, chosen)
        places = labels.new_zeros(clips, 2 * half, 2)
        return Patterns(batch_index(features.flatten(1, 2), members), places, votes, weights)

    def forward(self, scene: Scene, features: Tensor, labels: Tensor) -> Tensor:
        """Take `(B, T, N, F)` features and `(B, T, N)` labels. Returns `(B, T, N)` in [0, 1]."""
        clips, count, _ = labels.shape
        patterns = self.patterns(scene, features, labels)
        clip_of_frame = torch.arange(clips * count, device=labels.device) // count
        rings = touching_rings(scene)
        targets = Targets(features.flatten(0, 1), scene.regions.centres.flatten(0, 1), rings.members, rings.gates)
        return self.vote(targets, patterns, clip_of_frame, clips)["saliency"].view_as(labels)
