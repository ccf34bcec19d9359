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
from ...vision.tensors import median, quantile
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
    NO_DISTANCE = 0.01  # What `distances` gives for equal points.
    GAIN_FLOOR = 0.1  # This is added to the flow's relative gain, so that flow which explains nothing keeps some score.
    CENTRALITY = 0.7  # How fast the score decays away from the frame's centre.
    PEAK_QUANTILE = 0.99  # The quantile of a frame's scores that is scaled to 1. The maximum may be an outlier.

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

    def scale(self, scores: Tensor) -> Tensor:
        return (scores / quantile(scores, self.PEAK_QUANTILE).clamp(min=1e-4)).clamp(max=1)

    def forward(self, scene: Scene) -> Evidence:
        regions, motion, places = scene.regions, scene.motion, normalised_centres(scene)
        rows = {"frames": scene.frames, "flow": scene.flow, "centres": regions.centres, "areas": regions.areas}
        rows["colours"] = regions.colours
        rows["motion"] = motion.flow.transpose(2, 3) - quadratic(places)[:, :, None] @ motion.camera
        scores = self.over_clips(rows, {}, [])["contrast"] * (motion.relative_gain + self.GAIN_FLOOR)
        scores = scores * torch.exp(-self.CENTRALITY * places.square().sum(3))
        scores = self.scale((scores - median(scores)).clamp(min=0))
        certainty = motion_certainty(motion.significance, 2, *self.MOVING)[..., None].expand_as(scores)
        smoothed = random_walk(Evidence(scores, certainty), self.smoothing.graph(scene))
        return Evidence(self.scale(smoothed) * certainty, certainty)
