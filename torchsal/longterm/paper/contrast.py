"""The paper's low-level saliency."""

from torch import Tensor

from ...cues.evidence import Evidence
from ...ops import distances
from ...runtime.chunks import Chunk, Chunked
from ...vision.camera.compensation import motion_certainty
from ...vision.scene import Scene
from ...vision.tensors import min_max_scale
from .gradient import inner_range, strongest_points


class ContrastSaliency(Chunked):
    """Eq. A1 to A5: motion contrast times colour contrast, over a range that starts beyond the object.

    Args:
        reach: the `l` of Eq. A2, as a fraction of the short side. The range has no outer bound, which would
            draw a halo around the object.
    """

    MOVING = (0.002, 0.02)  # The significance over which a frame comes to count. No other cue finds a slow object.
    NO_DISTANCE = 0.01  # What `distances` gives for equal points.

    def __init__(self, reach: float = 0.2) -> None:
        super().__init__()
        self.reach = reach

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        centres, colours, filled = chunk.rows["centres"], chunk.rows["colours"], chunk.rows["areas"] > 0
        points = strongest_points(chunk.rows["frames"], chunk.rows["flow"])
        spatial, inner = distances(centres, centres), inner_range(distances(centres, points.places), points, self.reach)
        nearness = ((spatial >= inner[:, :, None]) & filled[:, None]) / spatial
        motion = chunk.rows["motion"] - chunk.rows["motion"].mean(1, keepdim=True)
        moving = (nearness * (distances(motion, motion) - self.NO_DISTANCE)).sum(2).clamp(min=0)
        return {"contrast": moving * (nearness * distances(colours, colours)).sum(2) * filled}

    def forward(self, scene: Scene) -> Evidence:
        regions = scene.regions
        rows = {"frames": scene.frames, "flow": scene.flow, "centres": regions.centres, "areas": regions.areas}
        rows["colours"], rows["motion"] = regions.colours[..., :3], scene.motion.flow[:, :, :, 0]
        contrast = self.over_clips(rows, {}, [])["contrast"]
        certainty = motion_certainty(scene.motion.significance, 2, *self.MOVING)[..., None]
        saliency = min_max_scale(contrast, 1e-6) * certainty
        return Evidence(saliency, certainty.expand_as(saliency))
