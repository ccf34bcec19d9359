"""The paper's low-level saliency."""

import torch
from torch import Tensor

from ...cues.diffusion import Diffusion
from ...cues.evidence import Evidence
from ...cues.walks import random_walk
from ...ops import distances
from ...ops.surfaces import quadratic
from ...runtime.chunks import Chunk, Chunked
from ...runtime.stage import make_constant
from ...vision.camera.compensation import motion_certainty
from ...vision.scene import Scene, normalised_centres
from ...vision.tensors import median, ramp, scale_by_quantile
from .gradient import inner_range, strongest_points


class ContrastSaliency(Chunked):
    """Eq. A1 to A5: motion contrast times colour contrast, over a range that starts beyond the object.

    The map is then smoothed over the nearby superpixels of like colour, in its own frame and the two beside it, as in
    the paper's predecessor.

    Args:
        reach: the `l` of Eq. A2, as a fraction of the short side. The range has no outer bound, which would
            draw a halo around the object.
    """

    MOVING = (0.002, 0.02)  # The significance over which a frame comes to count. No other cue finds a slow object.
    LEAP = (2.0, 3.0)  # The flow, in its pixels, over which a slow object's first visible step turns into a leap.
    NO_DISTANCE = 0.01  # What `distances` gives for equal points.
    GAIN_FLOOR = 0.1  # This is added to the flow's relative gain, so that flow which explains nothing keeps some score.
    CENTRALITY = 0.7  # How fast the score decays away from the frame's centre.
    PEAK_QUANTILE = 0.99  # The quantile of a frame's scores that is scaled to 1. The maximum may be an outlier.
    MIN_PEAK = 1e-4  # A lower score than this is never scaled up to 1.

    def __init__(self, reach: float = 0.2) -> None:
        super().__init__()
        self.reach, self.smoothing = reach, make_constant(Diffusion(steps=2, momentum=1.0))

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        centres, colours, filled = chunk.rows["centres"], chunk.rows["colours"], chunk.rows["areas"] > 0
        points = strongest_points(chunk.rows["frames"], chunk.rows["flow"])
        spatial, inner = distances(centres, centres), inner_range(distances(centres, points.places), points, self.reach)
        nearness = ((spatial >= inner[:, :, None]) & filled[:, None]) / spatial
        total = nearness.sum(2) + 1e-6
        ahead, behind, colour = [
            ((nearness * distances(values, values)).sum(2) / total - self.NO_DISTANCE).clamp(min=0)
            for values in [chunk.rows["motion"][:, 0], chunk.rows["motion"][:, 1], colours]
        ]
        return {"contrast": (torch.minimum(ahead, behind) * colour + 1e-8).sqrt() * filled}

    def certainty(self, scene: Scene) -> Tensor:
        """Return `(B, T)`: how sure it is that something in each frame moves.

        A still frame near an end of the clip has a single partner. If the flow to that leaps, or moves at the frame's
        edge, the object may be in the partner alone. Such a frame is left to the learning, unless all are such.
        """
        motion, (partner, other) = scene.motion, scene.partners.unbind(2)
        # A clip's first and last frames have one partner anyway. If that is the next frame, none was still.
        is_one_sided = (partner == other) & (partner > 1) & (partner < partner.shape[1] - 2)
        certainty = motion_certainty(motion.significance, 2, *self.MOVING)
        at_edge = motion_certainty(motion.significance * scene.regions.border, 1, *self.MOVING)
        doubt = is_one_sided * torch.maximum(ramp(motion.residual.amax(2), *self.LEAP), at_edge)
        return certainty * (1 - doubt * (certainty * (1 - doubt)).amax(1, keepdim=True))

    def forward(self, scene: Scene) -> Evidence:
        regions, motion, places = scene.regions, scene.motion, normalised_centres(scene)
        rows = {"frames": scene.frames, "flow": scene.flow, "centres": regions.centres, "areas": regions.areas}
        rows["colours"] = regions.colours
        rows["motion"] = motion.flow.transpose(2, 3) - quadratic(places)[:, :, None] @ motion.camera
        scores = self.over_clips(rows, {}, [])["contrast"] * (motion.relative_gain + self.GAIN_FLOOR)
        scores = scores * torch.exp(-self.CENTRALITY * places.square().sum(3))
        scores = scale_by_quantile((scores - median(scores)).clamp(min=0), self.PEAK_QUANTILE, self.MIN_PEAK)
        certainty = self.certainty(scene)[..., None].expand_as(scores)
        smoothed = random_walk(Evidence(scores, certainty), self.smoothing.graph(scene))
        return Evidence(scale_by_quantile(smoothed, self.PEAK_QUANTILE, self.MIN_PEAK) * certainty, certainty)
