"""The features that describe each superpixel's appearance."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..ops import link_distances, region_means, resize
from ..runtime.chunks import Chunk, Chunked
from ..runtime.stage import Stage
from ..vision.frames import as_kernel_input, chunk_cost, working_size
from ..vision.scene import Scene
from ..vision.tensors import flat_index


class ColourFeatures(Stage):
    """Return the paper's five colour channels, `(B, T, N, 5)`: RGB less 0.5, and Lab's a and b times `chroma / 100`."""

    def __init__(self, chroma: float = 2.0) -> None:
        super().__init__()
        self.chroma = chroma

    def forward(self, scene: Scene, clips: Tensor) -> Tensor:
        colours = scene.regions.colours
        return torch.cat([colours[..., :3] - 0.5, self.chroma * colours[..., 3:]], 3)


def fold_channels(features: Tensor, width: int) -> Tensor:
    """Narrow the last dimension to `width` by adding up its slices, which keeps distances about as they were."""
    if features.shape[-1] <= width:
        return features
    return F.pad(features, [0, -features.shape[-1] % width]).unflatten(-1, [-1, width]).sum(-2)


class LearnedFeatures(Chunked):
    """Return `(B, T, N, F)` features from a network, run on every few frames and propagated along the flow.

    Args:
        backbone: a module from `(B, 3, H, W)` RGB in [0, 1] to a `(B, C, h, w)` feature map.
        stride: the distance in frames between the key frames, on which the backbone runs.
        width: the most channels to keep.
    """

    MOST_FRAMES = 16  # The most frames in a chunk. A network needs far more memory for a frame than other stages do.
    SHORT_SIDE = 480  # The backbone's input has at most this many pixels on its short side.
    DEVIATION = 0.65  # Features are scaled to this standard deviation, so that one set of weights suits any backbone.
    COLOUR_DECAY = 10.0  # The rate at which a link's weight decays with the distance between its ends' colours.
    FALLBACK_WEIGHT = 1e-4  # The weight of the same place in the nearest key frame, for where no flow leads to one.
    MIN_OVERLAP = 1e-3  # This is added to each link's overlap, so that a superpixel that leaves the frame has a link.

    def __init__(self, backbone: nn.Module, stride: int = 6, width: int = 128) -> None:
        super().__init__()
        self.backbone, self.stride, self.width = backbone, stride, width

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        keys, like = chunk.rows["keys"], chunk.whole["like"]
        frames, labels = chunk.whole["frames"][keys], chunk.whole["labels"][keys]
        height, width = working_size(frames.shape[2], frames.shape[3], self.SHORT_SIDE)
        maps = self.backbone(resize(as_kernel_input(frames, like), height, width)).to(like.dtype)
        maps = fold_channels(F.normalize(maps, dim=1).permute(0, 2, 3, 1), self.width).permute(0, 3, 1, 2).contiguous()
        maps = resize(maps, labels.shape[1], labels.shape[2])
        return {"features": region_means(maps, labels, chunk.sizes[0])}

    def key_features(self, scene: Scene, clips: Tensor, keys: Tensor) -> Tensor:
        """Return the `(B, keys, N, F)` features of the frames numbered `keys`."""
        areas = scene.regions.areas
        rows = {"keys": flat_index(keys.expand(clips.shape[0], -1), clips.shape[1])}
        whole = {"frames": clips.flatten(0, 1), "labels": scene.half_labels.flatten(0, 1), "like": areas}
        features = self.over_clips(rows, whole, [areas.shape[2]], chunk_cost(clips))["features"]
        return features * (self.DEVIATION / (features.var([1, 2], keepdim=True).sum(3, keepdim=True) + 1e-4).sqrt())

    def forward(self, scene: Scene, clips: Tensor) -> Tensor:
        batch, count, regions = scene.regions.areas.shape
        gaps = (count + self.stride - 2) // self.stride
        keys = torch.arange(gaps + 1, device=clips.device) * (count - 1) // max(gaps, 1)
        offset, nearest = (torch.arange(count, device=clips.device)[:, None] - keys).abs().min(1)
        is_key = (offset == 0).repeat_interleave(regions).repeat(batch)[:, None]
        # An extra channel sums the weights, to divide by at the end.
        start = F.pad(self.key_features(scene, clips, keys)[:, nearest].flatten(0, 2), [0, 1], value=1.0)
        start = start * (is_key + self.FALLBACK_WEIGHT)

        links = scene.flow_neighbours.indices.flatten(1, 2)
        distances = link_distances(scene.regions.colours.flatten(1, 2), links).flatten(0, 1)
        overlaps = scene.flow_neighbours.strength.flatten(0, 2) + self.MIN_OVERLAP
        weights = overlaps * (-self.COLOUR_DECAY * distances).exp()
        weights, links = weights / weights.sum(1, keepdim=True), flat_index(links, count * regions).flatten(0, 1)
        sums = start
        for _ in range(self.stride - 1):
            from_partners = F.embedding_bag(links, sums, mode="sum", per_sample_weights=weights)
            sums = torch.where(is_key, start, from_partners + start)
        return (sums[:, :-1] / sums[:, -1:]).view(batch, count, regions, -1)
