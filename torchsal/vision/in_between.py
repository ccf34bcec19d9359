"""The frames between those that a model analyses: which they are, and how they move against the analysed ones."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops import gradient_norm, resize
from ..ops.grids import unit_grid
from ..runtime.chunks import Chunk, Chunked
from .camera.fit import CameraFit
from .flow import DenseFlow
from .frames import ResizeClips
from .tensors import flat_index


class InBetween(NamedTuple):
    """The `n` frames of a clip that are not analysed, when one in `stride` is.

    Attributes:
        stride: the distance between two analysed frames. The clip's first frame is one.
        frames: `(n,)`, their numbers.
        references: `(n, 2)`, the analysed frame ahead of each and the one behind, counted among the analysed frames.
            After the last analysed frame, both are that one.
    """

    stride: int
    frames: Tensor
    references: Tensor


def frames_in_between(count: int, stride: int, device: torch.device) -> InBetween:
    """Return the frames that a `stride` of 2 or more passes over, in a clip of `count` frames."""
    analysed = (count + stride - 1) // stride
    index = torch.arange(count - analysed, device=device)
    behind = index // (stride - 1)
    return InBetween(stride, index + behind + 1, torch.stack([(behind + 1).clamp(max=analysed - 1), behind], 1))


def interleave(analysed: Tensor, others: Tensor, between: InBetween) -> Tensor:
    """Join `(B, K, ...)` values of the analysed frames and `(B, n, ...)` of the others, in the order of time."""
    joined = analysed.new_empty([analysed.shape[0], analysed.shape[1] + others.shape[1]] + list(analysed.shape[2:]))
    joined[:, :: between.stride] = analysed
    return joined.index_copy_(1, between.frames, others)


def reference_rows(between: InBetween, frames: Tensor, gains: Tensor) -> dict[str, Tensor]:
    """Return a row for each frame in between, of all `(B, T, ...)` clips, with its clip's one of the `(B,)` `gains`.

    The `sources` are as `reference_planes` takes them. Frames count all clips' frames, and maps only the analysed ones.
    """
    (clips, count), others = frames.shape[:2], between.frames.shape[0]
    frame_rows = torch.cat([between.frames[:, None], between.references * between.stride], 1).expand(clips, -1, -1)
    map_rows = between.references.expand(clips, -1, -1)
    sources = torch.cat([flat_index(frame_rows, count), flat_index(map_rows, count - others)], 2).flatten(0, 1)
    return {"sources": sources, "gains": gains.view(-1, 1, 1, 1, 1).expand(-1, others, -1, -1, -1).flatten(0, 1)}


class ReferenceMotion(NamedTuple):
    """The motion from `n` frames in between to their two references, at a quarter of the working size.

    Attributes:
        between: which frames those are.
        rows: their `reference_rows`.
        flow: `(B, n, 2, 2, h, w)`: for the reference ahead and the one behind, x and y in pixels of that size.
        camera: `(B, n, 2, 6, 2)`, the camera's part of that, for `camera_flow`.
    """

    between: InBetween
    rows: dict[str, Tensor]
    flow: Tensor
    camera: Tensor


class ReferenceFlow(Chunked):
    """Measure the `ReferenceMotion`. It costs about a quarter of what the flow of an analysed frame does."""

    CAMERA_ROWS = 15  # The camera is fitted to the flow on a grid of about this many rows.

    def __init__(self) -> None:
        super().__init__()
        self.shrink, self.flow = ResizeClips(), DenseFlow(smoothness=3.5, warps=2, full_size=False)
        self.camera = CameraFit(iterations=4, second_fit=False)

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        rows, whole, (grid_height, grid_width) = chunk.rows, chunk.whole, chunk.sizes
        frame_rows, map_rows = rows["sources"].split([3, 2], 1)
        triples = (whole["frames"][frame_rows] * rows["gains"][:, None]).clamp_(max=1)
        frames, references = triples[:, 0], triples[:, 1:]
        count, _, height, width = frames.shape
        flow = self.flow(frames.repeat_interleave(2, 0), references.flatten(0, 1), True).view(count, 4, height, width)

        grid = resize(torch.cat([flow, gradient_norm(frames)], 1), grid_height, grid_width)
        points, texture = unit_grid(grid)[:2].T.expand(count, -1, -1), grid[:, 4].flatten(1)
        background = 1 - whole["maps"][map_rows].amax(1)
        grid_flow = grid[:, :4].reshape(count, 2, 2, -1).mT
        return {"flow": flow, "camera": self.camera(points, grid_flow, torch.ones_like(texture), texture, background)}

    def forward(self, frames: Tensor, gains: Tensor, maps: Tensor, between: InBetween) -> ReferenceMotion:
        """Take all `(B, T, 3, H, W)` frames, their `(B,)` gains, and the analysed frames' `(B, K, ., .)` maps."""
        clips, height, width = frames.shape[0], (frames.shape[3] + 3) // 4, (frames.shape[4] + 3) // 4
        cell = max(min(height, width) // self.CAMERA_ROWS, 1)
        grid = [height // cell, width // cell]
        whole = {"frames": self.shrink(frames, height, width, frames).flatten(0, 1)}
        whole["maps"] = resize(maps, grid[0], grid[1]).view(-1, grid[0] * grid[1])
        rows = reference_rows(between, frames, gains)
        fields = self.in_chunks(Chunk(rows, whole, grid), clips, 4 * height * width)
        flow, camera = fields["flow"].view(clips, -1, 2, 2, height, width), fields["camera"].view(clips, -1, 2, 6, 2)
        return ReferenceMotion(between, rows, flow, camera)
