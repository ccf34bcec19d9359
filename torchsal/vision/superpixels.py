"""SLIC superpixels, and moving values between pixels and superpixels."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ..ops.grids import pixel_grid
from ..ops.pool import RegionSums
from ..ops.resize import Resize
from ..ops.slic import NearestCentre
from .colour import opponent
from .stage import Stage


class Superpixels(NamedTuple):
    """`N` regions in each of `B` frames. A region may be empty.

    Attributes:
        labels: `(B, H, W)` int32 in `[0, N)`.
        centres: `(B, N, 2)` x and y from the frame's top left corner, as fractions of its short side.
        areas: `(B, N)` as fractions of the frame.
    """

    labels: Tensor
    centres: Tensor
    areas: Tensor


def paint(values: Tensor, labels: Tensor) -> Tensor:
    """Spread `(B, N)` values over `(B, H, W)` labels."""
    return values.gather(1, labels.flatten(1).long()).view(labels.shape)


def labels_at(labels: Tensor, height: int, width: int) -> Tensor:
    """Resample `(B, H, W)` labels to another size."""
    rows = (2 * torch.arange(height, device=labels.device) + 1) * labels.shape[1] // (2 * height)
    columns = (2 * torch.arange(width, device=labels.device) + 1) * labels.shape[2] // (2 * width)
    return labels.index_select(1, rows).index_select(2, columns)


def grid_cells(frames: Tensor, rows: int) -> Superpixels:
    """Cut `(B, C, H, W)` frames into `rows` rows of about square cells."""
    height, width, count = frames.shape[2], frames.shape[3], frames.shape[0]
    columns = max(rows * width // height, 1)
    cells = torch.arange(rows * columns, dtype=torch.int32, device=frames.device).view(1, rows, columns)
    centres = (pixel_grid(frames[:1, :1, :rows, :columns]).flatten(2).mT + 0.5) * (height / rows / min(height, width))
    areas = frames.new_full([count, rows * columns], 1 / (rows * columns))
    return Superpixels(labels_at(cells, height, width).expand(count, -1, -1), centres.expand(count, -1, -1), areas)


class RegionMeans(Stage):
    """Average `(B, C, H, W)` values over `(B, H, W)` labels, as `(B, regions, C)`. An empty region gives 0."""

    def __init__(self) -> None:
        super().__init__()
        self.sums = RegionSums()

    def forward(self, values: Tensor, labels: Tensor, regions: int) -> Tensor:
        sums = self.sums(values, labels, regions)
        return sums[..., :-3] / sums[..., -1:].clamp(min=1)


class SLIC(Stage):
    """About `count` superpixels in `(B, 3, H, W)` RGB frames.

    Each stays within the 3 x 3 grid cells around its seed, but need not be connected. All iterations but the last
    run at half size.

    Args:
        count: how many to aim for.
        compactness: the difference in colour that weighs as much as one cell of distance.
        iterations: assignments of pixels to centres.

    Example:
        >>> SLIC(count=12)(torch.rand(2, 3, 48, 64)).centres.shape
        torch.Size([2, 12, 2])
    """

    def __init__(self, count: int = 600, compactness: float = 0.1, iterations: int = 5) -> None:
        super().__init__()
        self.count, self.compactness, self.iterations = count, compactness, iterations
        self.resize, self.nearest, self.sums = Resize(), NearestCentre(), RegionSums()

    def forward(self, frames: Tensor) -> Superpixels:
        image = opponent(frames.detach())
        height, width = image.shape[2], image.shape[3]
        small = self.resize(image, (height + 1) // 2, (width + 1) // 2)
        cell = max(math.sqrt(height * width / self.count), 2.0)
        rows = max(int(height / cell + 0.5), 1)
        columns = min(max(int(height * width / cell**2 / rows + 0.5), 1), small.shape[3])
        spatial = (self.compactness / cell) ** 2

        labels = torch.arange(rows * columns, dtype=torch.int32, device=image.device).view(1, rows, columns)
        labels = labels_at(labels, small.shape[2], small.shape[3]).expand(image.shape[0], -1, -1)
        centres = image.new_zeros(image.shape[0], rows * columns, 5)
        for iteration in range(self.iterations):
            if iteration > 0:
                labels = self.nearest(small, centres.unflatten(1, [rows, columns]), 4 * spatial)
            sums = self.sums(small, labels, rows * columns)
            centres = torch.where(sums[..., 5:] > 0, sums[..., :5] / sums[..., 5:], centres)
        x = (centres[..., 3:4] + 0.5) * (width / small.shape[3]) - 0.5
        y = (centres[..., 4:] + 0.5) * (height / small.shape[2]) - 0.5
        centres = torch.cat([centres[..., :3], x, y], 2)
        labels = self.nearest(image, centres.unflatten(1, [rows, columns]), spatial)
        sums = self.sums(image[:, :1], labels, rows * columns)
        places = torch.where(sums[..., 3:] > 0, sums[..., 1:3] / sums[..., 3:], centres[..., 3:])
        return Superpixels(labels, (places + 0.5) / min(height, width), sums[..., 3] / (height * width))
