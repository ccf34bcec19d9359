"""What patterns are compared by."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..ops.distances import LinkDistances
from ..ops.resize import Resize
from ..vision.frames import readable, working_size
from ..vision.stage import Stage
from ..vision.superpixels import RegionMeans
from .scene import Scene


class ColourFeatures(Stage):
    """The paper's five colours, centred, with Lab's a and b scaled by `chroma`."""

    def __init__(self, chroma: float = 2.0) -> None:
        super().__init__()
        self.chroma = chroma

    def forward(self, scene: Scene, video: Tensor, chunk: int = 4) -> Tensor:
        return torch.cat([scene.colours[..., :3] - 0.5, self.chroma * scene.colours[..., 3:]], 2)


def fold(features: Tensor, width: int) -> Tensor:
    """Narrow the last dimension to `width` by adding up its slices, which keeps distances about as they were."""
    if features.shape[-1] <= width:
        return features
    return F.pad(features, [0, -features.shape[-1] % width]).unflatten(-1, [-1, width]).sum(-2)


class LearnedFeatures(Stage):
    """Features from a network, computed on every few frames and carried along the flow to the others.

    Args:
        backbone: a module from `(B, 3, H, W)` RGB in [0, 1] to a `(B, C, h, w)` feature map.
        stride: frames between two that the backbone sees.
        width: the most channels to keep.
    """

    def __init__(self, backbone: nn.Module, stride: int = 4, width: int = 128) -> None:
        super().__init__()
        self.backbone, self.stride, self.width = backbone, stride, width
        self.resize, self.means, self.distances = Resize(), RegionMeans(), LinkDistances()

    def pooled(self, scene: Scene, video: Tensor, keys: Tensor) -> Tensor:
        height, width = working_size(video.shape[2], video.shape[3], 480)
        maps = self.backbone(self.resize(readable(video[keys], scene.areas), height, width)).to(scene.areas.dtype)
        maps = fold(F.normalize(maps, dim=1).permute(0, 2, 3, 1), self.width).permute(0, 3, 1, 2).contiguous()
        labels = scene.coarse[keys]
        return self.means(F.interpolate(maps, labels.shape[1:], mode="bilinear"), labels, scene.areas.shape[1])

    def forward(self, scene: Scene, video: Tensor, chunk: int = 4) -> Tensor:
        count, regions = scene.areas.shape[0], scene.areas.shape[1]
        gaps = (count + self.stride - 2) // self.stride
        keys = torch.arange(gaps + 1, device=video.device) * (count - 1) // max(gaps, 1)
        known = torch.cat([self.pooled(scene, video, part) for part in keys.split(min(chunk, 16))])
        known = known * (0.65 / (known.var([0, 1]).sum() + 1e-4).sqrt())  # So one set of weights suits any backbone.

        # Where the flow leads to no key frame, as in a still scene, the same place in the nearest one stands in.
        away, nearest = (torch.arange(count, device=video.device)[:, None] - keys).abs().min(1)
        seen = (away == 0).repeat_interleave(regions)[:, None]
        start = F.pad(known[nearest].flatten(0, 1), [0, 1], value=1.0) * (seen + 1e-4)
        links = scene.successors.flatten(0, 1)
        unlike = self.distances(scene.colours.flatten(0, 1)[None], links[None])[0]
        weights = (scene.overlap.flatten(0, 1) + 1e-3) * torch.exp(-10 * unlike)
        weights, carried = weights / weights.sum(1, keepdim=True), start
        for _ in range(self.stride - 1):
            spread = F.embedding_bag(links, carried, mode="sum", per_sample_weights=weights)
            carried = torch.where(seen, start, spread + start)
        return (carried[:, :-1] / carried[:, -1:]).view(count, regions, -1)
