"""The paper's shape prior."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.exact import running_sum
from ...runtime.chunks import Chunk, Chunked
from ...vision.blocks import FrameBlocks
from ...vision.scene import Scene
from ...vision.tensors import batch_index, smooth_norm
from ..shape import Shape
from .gradient import strongest_points


def _trimmed_mean(values: Tensor, weights: Tensor, trim: float = 0.05) -> Tensor:
    """Return the weighted mean of `(V, M)` values, without the share `trim` at each end."""
    ranked, order = values.sort(dim=1, stable=True)
    edges = F.pad(running_sum(weights.gather(1, order), 1), [1, 0]).clamp(trim, 1 - trim)
    return (ranked * edges.diff(dim=1)).sum(1) / (1 - 2 * trim)


def _two_means(points: Tensor, weights: Tensor, middle: Tensor, iterations: int = 4) -> Tensor:
    """Return the `(V, 2, 2)` centres of two clusters, started from an outlying point and its mirror image."""
    outlier = batch_index(points, (weights * smooth_norm(points - middle)).argmax(1, keepdim=True))
    centres = torch.cat([outlier, 2 * middle - outlier], 1)
    for _ in range(iterations):
        nearest = smooth_norm(points[:, None] - centres[:, :, None]).argmin(1)
        members = torch.stack([1 - nearest, nearest], 1) * weights[:, None]
        centres = (members @ points + 1e-6 * middle) / (members.sum(2, keepdim=True) + 1e-6)
    return centres


class ShapePrior(Chunked):
    """Eq. 1 and step 1 of Alg. 1: the mean distance of the moving contours from their one or two centres.

    Args:
        split: the paper's alpha. Two centres farther apart than this count as two parts.
        inertia: one minus the paper's beta, the share of the previous block's prior.
    """

    LEAST_RADIUS = 0.03  # The smallest prior, in short sides: about one superpixel.
    OWN_DISTANCE = 0.1  # A frame's squared distance from itself, which lets it outweigh its neighbours 100 to 1.

    def __init__(self, split: float = 0.25, inertia: float = 0.3) -> None:
        super().__init__()
        self.split_distance, self.inertia = split, inertia

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        points, weights = strongest_points(chunk.rows["frames"], chunk.rows["flow"])
        middle = weights[:, None] @ points
        pair = _two_means(points, weights, middle)
        apart = smooth_norm(points[:, None] - pair[:, :, None])
        single_radius = _trimmed_mean(smooth_norm(points - middle), weights)
        pair_radius = (_trimmed_mean(apart[:, 0], weights) + _trimmed_mean(apart[:, 1], weights)) / 2
        is_single = smooth_norm(pair - middle).sum(1) <= self.split_distance
        return {"radius": torch.where(is_single, single_radius, pair_radius)}

    def radius(self, scene: Scene, blocks: FrameBlocks) -> Tensor:
        """Return the `(B, T)` prior, averaged over each block and, fading, over the blocks before it."""
        radius = self.over_clips({"frames": scene.frames, "flow": scene.flow}, {}, [])["radius"]
        weights = scene.motion.certainty[:, blocks.members] * blocks.valid + 1e-9
        block_means = (radius[:, blocks.members] * weights).sum(2) / weights.sum(2)
        order = torch.arange(blocks.members.shape[0], device=radius.device)
        behind = (order[:, None] - order).to(radius.dtype)
        decay = self.inertia ** behind.clamp(0, 30) * (behind >= 0)  # Denormals are slow.
        radius = (block_means[:, None] * decay).sum(2) / decay.sum(1)
        return radius[:, blocks.positions // blocks.members.shape[1]].clamp(min=self.LEAST_RADIUS)

    def forward(self, scene: Scene, saliency: Tensor, blocks: FrameBlocks) -> Shape:
        # A frame in which nothing moves takes its centre from the nearest frames in which something does.
        mass = (saliency.square() * scene.regions.areas)[..., None]
        frames = torch.arange(mass.shape[1], device=mass.device)
        nearness = 1 / (self.OWN_DISTANCE + (frames[:, None] - frames).to(mass.dtype).square()).square()
        moments = nearness @ torch.cat([(mass * scene.regions.centres).sum(2), mass.sum(2)], 2)
        return Shape(moments[..., :2] / (moments[..., 2:] + 1e-20), self.radius(scene, blocks))
