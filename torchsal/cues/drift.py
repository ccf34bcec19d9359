"""Motion that is too slow to show between neighbouring frames."""

import torch
from torch import Tensor

from ..ops import project, resize
from ..runtime.chunks import Chunk, Chunked
from ..vision.camera.alignment import AlignedFrames
from ..vision.flow import DenseFlow
from ..vision.tensors import flat_index, quantile, smooth_norm


class Drift(Chunked):
    """Measure the flow from each key frame to its two aligned samples that lie about a second away."""

    BACKGROUND_QUANTILE = 0.7  # The quantile of the flow's length that stands for the background.
    NOISE = 0.1  # The flow's noise, in pixels.

    def __init__(self) -> None:
        super().__init__()
        self.flow = DenseFlow(warps=2, full_size=False)

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        samples, half_frames, (height, width) = chunk.rows["samples"], chunk.whole["half_frames"], chunk.sizes
        keys = half_frames[samples[:, 0]].repeat_interleave(2, 0)
        warped, inside = project(half_frames, samples[:, 1:].flatten(), chunk.rows["homographies"].flatten(0, 1))
        flow = self.flow(keys, torch.lerp(keys, warped, inside), True)
        shift = smooth_norm(resize(flow, height, width), 1).unflatten(0, [-1, 2]).amin(1, keepdim=True)
        background = quantile(shift[:, :, ::2, ::2].flatten(1), self.BACKGROUND_QUANTILE)[..., None, None]
        return {"drift": torch.cat([shift / (shift + 1), shift / (shift + 4 * background + self.NOISE)], 1)}

    def forward(self, aligned: AlignedFrames, size: list[int]) -> Tensor:
        """Return `(B, R, 2, *size)` in [0, 1): the shorter flow against one pixel, and against the background's."""
        clips, count, _, height, width = aligned.half_frames.shape
        samples = flat_index(aligned.samples[:, :3].expand(clips, -1, -1), count)
        rows = {"samples": samples, "homographies": aligned.to_samples[:, :, 1:3]}
        whole = {"half_frames": aligned.half_frames.flatten(0, 1)}
        return self.over_clips(rows, whole, size, 4 * height * width)["drift"]
