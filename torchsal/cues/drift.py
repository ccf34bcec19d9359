"""Motion that is too slow to show between neighbouring frames."""

import torch
from torch import Tensor

from ..ops import project, resize
from ..runtime.chunks import Chunk, Chunked
from ..vision.batched import as_rows, length, quantile
from ..vision.camera.alignment import Views
from ..vision.flow import DenseFlow


class Drift(Chunked):
    """Measure the flow from each key frame to its two aligned samples that lie about a second away."""

    REST = 0.7  # The quantile of that flow which stands for the rest of the frame.
    NOISE = 0.1  # In pixels.

    def __init__(self) -> None:
        super().__init__()
        self.flow = DenseFlow(warps=2, full_size=False)

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        samples, halves, (height, width) = chunk.rows["samples"], chunk.whole["halves"], chunk.sizes
        twice = halves[samples[:, 0]].repeat_interleave(2, 0)
        others, inside = project(halves, samples[:, 1:].flatten(), chunk.rows["homographies"].flatten(0, 1))
        flow = self.flow(twice, torch.lerp(twice, others, inside), True)
        moved = length(resize(flow, height, width), 1).unflatten(0, [-1, 2]).amin(1, keepdim=True)
        rest = quantile(moved[:, :, ::2, ::2].flatten(1), self.REST)[..., None, None]
        return {"drift": torch.cat([moved / (moved + 1), moved / (moved + 4 * rest + self.NOISE)], 1)}

    def forward(self, views: Views, size: list[int]) -> Tensor:
        """Return `(B, R, 2, *size)`: from 0 to 1, the shorter one against a pixel, and against the rest's."""
        clips, count, _, height, width = views.halves.shape
        samples = as_rows(views.samples[:, :3].expand(clips, -1, -1), count)
        given = {"samples": samples, "homographies": views.to_samples[:, :, 1:3]}
        return self.over_clips(given, {"halves": views.halves.flatten(0, 1)}, size, 4 * height * width)["drift"]
