"""SLIC's assignment step."""

import torch
from torch import Tensor

from .native import Operator, register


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


register("nearest_centre", nearest_centre_reference, _fake)


class NearestCentre(Operator):
    """Label each pixel of `image`, `(B, 3, H, W)`, with the nearest centre of the 3 x 3 grid cells around it.

    `centres` is `(B, rows, columns, 5)`: three colours, x and y. The distance is the squared difference in colour
    plus `spatial` times that in position. Returns `(B, H, W)` int32.
    """

    def forward(self, image: Tensor, centres: Tensor, spatial: float) -> Tensor:
        if self.native:
            return torch.ops.torchsal.nearest_centre(image, centres, spatial)
        else:
            return nearest_centre_reference(image, centres, spatial)
