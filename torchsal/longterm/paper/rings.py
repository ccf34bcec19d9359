"""The paper's rings."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops import distances, sample
from ...runtime.chunks import Chunk, Chunked
from ...vision.contours import contours
from ...vision.scene import Scene
from ...vision.tensors import batch_index
from ..rings import Rings
from ..shape import Shape
from .gradient import inner_range, strongest_points


def _gates(strength: Tensor, centres: Tensor, members: Tensor, samples: int = 4) -> Tensor:
    """Return `exp(-G)`, with G the strongest contour near the line from each target to each member."""
    along = (torch.arange(samples, dtype=centres.dtype, device=centres.device)[:, None] + 0.5) / samples
    places = torch.lerp(centres[:, :, None, None], batch_index(centres, members)[:, :, :, None], along)
    places = places.flatten(2, 3).permute(0, 3, 1, 2) * min(strength.shape[1], strength.shape[2]) - 0.5
    on_line = sample(F.max_pool2d(strength[:, None], 3, 1, 1), places)[:, 0].unflatten(2, [-1, samples])
    return torch.exp(-on_line.amax(3))


class RangeRings(Chunked):
    """Eq. 5: the `size` nearest superpixels within `1.1 kappa`, held between theta and half the shape prior.

    Args:
        size: the most members of a ring.
        theta: in superpixel widths.
        reach: the `l` of Eq. A2.
    """

    KAPPAS = 1.1  # Eq. 5: a ring's radius, in kappas.

    def __init__(self, size: int = 32, theta: float = 2.0, reach: float = 0.2) -> None:
        super().__init__()
        self.size, self.theta, self.reach = size, theta, reach

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        frames, flow, centres, areas = [chunk.rows[name] for name in ["frames", "flow", "centres", "areas"]]
        height, width, regions = frames.shape[2], frames.shape[3], areas.shape[1]
        theta = self.theta * (max(height, width) / min(height, width) / regions) ** 0.5
        points = strongest_points(frames, flow)
        kappa = inner_range(distances(centres, points.places), points, self.reach)
        radius = torch.minimum(self.KAPPAS * kappa, chunk.rows["prior"][:, None] / 2).clamp(min=theta)
        itself = torch.eye(regions, dtype=torch.bool, device=areas.device)
        apart = distances(centres, centres).masked_fill(itself | (areas[:, None] == 0), float("inf"))
        apart, members = apart.topk(min(self.size, regions), 2, largest=False)
        gates = _gates(contours(frames, flow.shape[3], flow.shape[4]), centres, members)
        return {"members": members.masked_fill(apart > radius[:, :, None], -1).int(), "gates": gates}

    def forward(self, scene: Scene, shape: Shape) -> Rings:
        regions = scene.regions
        rows = {"frames": scene.frames, "flow": scene.flow, "centres": regions.centres, "areas": regions.areas}
        rows["prior"] = shape.radius
        output = self.over_clips(rows, {}, [])
        return Rings(output["members"].flatten(0, 1), output["gates"].flatten(0, 1))
