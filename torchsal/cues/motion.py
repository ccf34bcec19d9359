"""The default cue: motion against the camera, tempered by colour and place."""

import torch
from torch import Tensor

from ..ops import link_distances
from ..runtime.stage import Stage, weight
from ..vision.adjacency import NeighbourLinks, geodesic
from ..vision.batched import median, quantile, saturate
from ..vision.camera.fit import from_middle
from ..vision.scene import Scene
from .evidence import Evidence

SHARE = 0.4
"""The exponent of how much of a mismatch the flow explains. Flow that explains none is a guess."""
CENTRALITY = 0.7
"""How fast motion loses weight away from the frame's middle, where people keep what they film."""


def tempering(share: Tensor, places: Tensor, exponent: Tensor, centrality: Tensor, floor: float = 0.1) -> Tensor:
    """Return the factor on the motion at `(..., 2)` `places`. `floor` keeps some of what explains nothing."""
    return torch.exp(exponent * torch.log(floor + share) - centrality * places.square().sum(-1))


class MotionSaliency(Stage):
    """Score what moves against the camera, is cut off from the frame's edge by colour, and lies near the middle.

    The arguments are the exponents of the factors that temper the motion.
    """

    SMALL_CHANGE = 0.3  # This share of a frame's usual change in colour is free, so that texture encloses nothing.
    HOPS = 12  # Enough links to reach the edge from the middle.
    ENCLOSURE_FLOOR = 0.2  # What an object that touches the frame's edge keeps.
    FULL_GAIN = 0.95  # The quantile of a frame's gains from which motion counts as real.
    SPILL_DISTRUST = 0.9  # The weight that motion loses where it explains nothing.
    PEAK = 0.98  # The quantile of a frame's residuals that stands for its object.
    LEAST_PEAK = 0.1  # A lower score than this is never raised to 1.
    QUIET = 0.2  # Where an object fills half the frame, the background's score is found from this quantile,
    ABOVE_QUIET = 3.0  # as this multiple of it.
    FLOW_NOISE = 0.02  # In pixels: the least residual that stands for its background.

    def __init__(self, share: float = SHARE, enclosure: float = 0.4, centrality: float = CENTRALITY) -> None:
        super().__init__()
        self.share, self.enclosure, self.centrality = weight(share), weight(enclosure), weight(centrality)

    def enclosed(self, scene: Scene) -> Tensor:
        """Return how much colour changes on the easiest path to the frame's edge."""
        ties = NeighbourLinks(scene.neighbours.others.flatten(0, 1), scene.neighbours.strength.flatten(0, 1))
        change = link_distances(scene.regions.colours.flatten(0, 1), ties.others)
        usual = (change * ties.strength).sum([1, 2], keepdim=True) / (ties.strength.sum([1, 2], keepdim=True) + 1e-6)
        costs = (change - self.SMALL_CHANGE * usual).clamp(min=0)
        return saturate(geodesic(scene.regions.border.flatten(0, 1), ties, costs, self.HOPS)).view_as(
            scene.regions.areas
        )

    def trust(self, scene: Scene) -> Tensor:
        """Return the evidence's weight: high in frames where the object stands out, and low where flow has spilled."""
        residual, gain, clarity = scene.motion.residual, scene.motion.gain, scene.motion.clarity[..., None]
        # Flow spills from an object onto flat ground. Motion that explains nothing there is no evidence either way.
        spilled = saturate(residual) * (1 - saturate(gain, self.FULL_GAIN))
        contrast = quantile(residual, self.PEAK) / (median(residual) + self.FLOW_NOISE) * clarity
        usual = (contrast.sum(1, keepdim=True) + 1e-6) / (clarity.sum(1, keepdim=True) + 1e-6)
        return (1 - self.SPILL_DISTRUST * spilled) * contrast / usual

    def forward(self, scene: Scene) -> Evidence:
        places = from_middle(scene.regions.centres, scene.labels.shape[2], scene.labels.shape[3])
        score = scene.motion.residual * tempering(scene.motion.share, places, self.share, self.centrality)
        score = score * (self.ENCLOSURE_FLOOR + self.enclosed(scene)) ** self.enclosure
        usual = torch.minimum(median(score), self.ABOVE_QUIET * quantile(score, self.QUIET))
        score = (score - usual).clamp(min=0)
        saliency = (score / quantile(score, self.PEAK).clamp(min=self.LEAST_PEAK)).clamp(max=1)
        return Evidence(saliency, self.trust(scene))
