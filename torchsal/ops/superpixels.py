"""SLIC superpixels."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from .colour import check_rgb, opponent
from .dispatch import operator
from .grids import labels_at
from .merging import merge_fragments
from .pool import region_sums
from .resizing import resize
from .signature import Limit, floats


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


def nearest_centre_reference(image: Tensor, centres: Tensor, spatial: float) -> Tensor:
    image, centres = image.detach(), centres.detach().permute(0, 3, 1, 2)
    height, width, rows, columns = image.shape[2], image.shape[3], centres.shape[2], centres.shape[3]
    ys, xs = torch.arange(height, device=image.device), torch.arange(width, device=image.device)
    least = torch.full_like(image[:, 0], float("inf"))
    labels = torch.zeros_like(least, dtype=torch.int32)
    for across_rows in range(-1, 2):
        row = (ys * rows // height + across_rows).clamp(0, rows - 1)
        for across_columns in range(-1, 2):
            column = (xs * columns // width + across_columns).clamp(0, columns - 1)
            centre = centres.index_select(3, column).index_select(2, row)
            offset = (xs - centre[:, 3]).square() + (ys[:, None] - centre[:, 4]).square()
            distance = (image - centre[:, :3]).square().sum(1) + spatial * offset
            labels = torch.where(distance < least, (row[:, None] * columns + column).int(), labels)
            least = torch.minimum(distance, least)
    return labels


def _fake(image: Tensor, centres: Tensor, spatial: float) -> Tensor:
    return image.new_empty(image.shape[0], *image.shape[2:], dtype=torch.int32)


@operator(
    nearest_centre_reference,
    _fake,
    image=floats("B 3 H W"),
    centres=floats("B rows columns 5"),
    rows=Limit(1),
    columns=Limit(1),
)
def nearest_centre(image: Tensor, centres: Tensor, spatial: float) -> Tensor:
    """Label each pixel of `image`, `(B, 3, H, W)`, with the nearest centre of the 3 x 3 grid cells around it.

    `centres` is `(B, rows, columns, 5)`: three colours, x and y. The distance is the squared difference in colour
    plus `spatial` times that in position. Returns `(B, H, W)` int32.
    """
    return torch.ops.torchsal.nearest_centre(image, centres, spatial)


def slic(
    frames: Tensor, count: int = 600, compactness: float = 0.1, iterations: int = 5, connected: bool = False
) -> Superpixels:
    """Cut `(B, 3, H, W)` RGB frames in [0, 1] into about `count` superpixels. No gradient passes.

    All iterations but the last run at half size.

    Args:
        frames: float32 or float64.
        count: how many superpixels to aim for.
        compactness: the difference in colour that weighs as much as one cell of distance.
        iterations: how often pixels are assigned to centres.
        connected: whether each superpixel must be 4-connected. It then keeps its largest piece, and the others join
            neighbours of like colour. If not, each stays within the 3 x 3 grid cells around its seed.

    Example:
        >>> slic(torch.rand(2, 3, 48, 64), count=12).centres.shape
        torch.Size([2, 12, 2])
    """
    check_rgb("frames", frames)
    image = opponent(frames.detach())
    height, width = image.shape[2], image.shape[3]
    small = resize(image, (height + 1) // 2, (width + 1) // 2)
    cell = max(math.sqrt(height * width / count), 2.0)
    rows = max(int(height / cell + 0.5), 1)
    columns = min(max(int(height * width / cell**2 / rows + 0.5), 1), small.shape[3])
    spatial = (compactness / cell) ** 2

    labels = torch.arange(rows * columns, dtype=torch.int32, device=image.device).view(1, rows, columns)
    labels = labels_at(labels, small.shape[2], small.shape[3]).expand(image.shape[0], -1, -1)
    centres = image.new_zeros(image.shape[0], rows * columns, 5)
    for iteration in range(iterations):
        if iteration > 0:
            labels = nearest_centre(small, centres.unflatten(1, [rows, columns]), 4 * spatial)
        totals, areas = region_sums(small, labels, rows * columns).split([5, 1], 2)
        centres = torch.where(areas > 0, totals / areas, centres)

    x = (centres[..., 3:4] + 0.5) * (width / small.shape[3]) - 0.5
    y = (centres[..., 4:] + 0.5) * (height / small.shape[2]) - 0.5
    centres = torch.cat([centres[..., :3], x, y], 2)
    labels = nearest_centre(image, centres.unflatten(1, [rows, columns]), spatial)
    if connected:
        labels = merge_fragments(labels, image, rows * columns)
    sums = region_sums(image[:, :1], labels, rows * columns)
    places = torch.where(sums[..., 3:] > 0, sums[..., 1:3] / sums[..., 3:], centres[..., 3:])
    return Superpixels(labels, (places + 0.5) / min(height, width), sums[..., 3] / (height * width))
