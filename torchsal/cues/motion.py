"""The default low-level saliency, from motion against the camera, and whether anything moves at all."""

import torch
from torch import Tensor

from ..ops import link_distances
from ..runtime.stage import Stage, weight
from ..vision.adjacency import geodesic_distance
from ..vision.scene import Scene, normalised_centres
from ..vision.tensors import median, quantile, ramp, scale_by_quantile
from .evidence import Evidence


class MotionSaliency(Stage):
    """Score what moves against the camera, is cut off from the frame's edge by colour, and lies near the centre.

    Args:
        share: the exponent on the share of the mismatch that the flow explains. Flow that explains none is a guess.
        enclosure: the exponent on the geodesic distance in colour to the frame's edge.
        centrality: how fast the score decays away from the frame's centre, where people keep what they film.
    """

    SHARE_FLOOR = 0.1  # This is added to the share, so that flow which explains nothing keeps some score.
    ENCLOSURE_FLOOR = 0.2  # This is added to the enclosure, so that an object at the frame's edge keeps some score.
    FREE_STEP = 0.3  # The share of a frame's mean step in colour that costs nothing, so that texture encloses nothing.
    HOPS = 12  # The most links in a path to the frame's edge, which is enough from the centre.
    GAIN_QUANTILE = 0.95  # The quantile of a frame's gains from which motion counts as real.
    UNEXPLAINED_PENALTY = 0.9  # The weight that motion loses where it has no gain.
    PEAK_QUANTILE = 0.98  # The quantile of a frame's values that stands for its object.
    MIN_PEAK = 0.1  # A lower score than this is never scaled up to 1.
    LOW_QUANTILE = 0.2  # A quantile of a frame's scores that is background even if an object fills half the frame.
    MAX_BACKGROUND = 3.0  # The background's score is the median, but at most this multiple of `LOW_QUANTILE`'s.
    FLOW_NOISE = 0.02  # The least residual motion of a background, in pixels.

    def __init__(self, share: float = 0.4, enclosure: float = 0.4, centrality: float = 0.7) -> None:
        super().__init__()
        self.share, self.enclosure, self.centrality = weight(share), weight(enclosure), weight(centrality)

    def distance_to_border(self, scene: Scene) -> Tensor:
        """Return `(B, T, N)` in [0, 1]: how much the colour changes on the easiest path to the frame's edge."""
        links, contact = scene.neighbours, scene.neighbours.strength
        steps = link_distances(scene.regions.colours.flatten(0, 1), links.indices.flatten(0, 1)).view(contact.shape)
        mean_step = (steps * contact).sum([2, 3], keepdim=True) / (contact.sum([2, 3], keepdim=True) + 1e-6)
        costs = (steps - self.FREE_STEP * mean_step).clamp(min=0)
        return scale_by_quantile(geodesic_distance(scene.regions.border, links, costs, self.HOPS), self.PEAK_QUANTILE)

    def evidence_weights(self, scene: Scene) -> Tensor:
        """Return `(B, T, N)`: high in frames where the object stands out, and low where the flow is unfounded."""
        residual, gain, certainty = scene.motion.residual, scene.motion.gain, scene.motion.certainty[..., None]
        # Flow spills from an object onto flat background. Motion without gain there is no evidence either way.
        moving = scale_by_quantile(residual, self.PEAK_QUANTILE)
        unexplained = moving * (1 - scale_by_quantile(gain, self.GAIN_QUANTILE))
        contrast = quantile(residual, self.PEAK_QUANTILE) / (median(residual) + self.FLOW_NOISE) * certainty
        mean_contrast = (contrast.sum(1, keepdim=True) + 1e-6) / (certainty.sum(1, keepdim=True) + 1e-6)
        return (1 - self.UNEXPLAINED_PENALTY * unexplained) * contrast / mean_contrast

    def forward(self, scene: Scene) -> Evidence:
        log_share = torch.log(self.SHARE_FLOOR + scene.motion.relative_gain)
        off_centre = normalised_centres(scene).square().sum(-1)
        score = scene.motion.residual * torch.exp(self.share * log_share - self.centrality * off_centre)
        score = score * (self.ENCLOSURE_FLOOR + self.distance_to_border(scene)) ** self.enclosure
        background = torch.minimum(median(score), self.MAX_BACKGROUND * quantile(score, self.LOW_QUANTILE))
        score = (score - background).clamp(min=0)
        return Evidence(scale_by_quantile(score, self.PEAK_QUANTILE, self.MIN_PEAK), self.evidence_weights(scene))


def motion_presence(
    scene: Scene, previous_maps: Tensor | None, frames: int = 4, absent: float = 0.2, present: float = 0.5
) -> Tensor:
    """Return `(B, 1, 1)` in [0, 1]: how sure it is that anything in each clip moves, or did in the previous window.

    It ramps the mean certainty of the clearest `frames` from `absent` to `present`, since one or two may seem to move
    by a compression fault. `previous_maps`, `(B, S, H, W)`, are those that a stream's previous window passed on.
    """
    certainty = scene.motion.certainty
    presence = ramp(certainty.topk(min(certainty.shape[1], frames), 1)[0].mean(1), absent, present)
    if previous_maps is not None:
        presence = torch.maximum(presence, (2 * previous_maps.amax([1, 2, 3])).clamp(max=1))
    return presence.view(-1, 1, 1)
