"""Pixel coordinates and shifts in plain torch. Borders repeat."""

import torch
import torch.nn.functional as F
from torch import Tensor


def pixel_grid(like: Tensor) -> Tensor:
    """Return the x and y of each pixel of the last two dimensions, as `(1, 2, H, W)`."""
    height, width = like.shape[-2], like.shape[-1]
    xs = torch.arange(width, dtype=like.dtype, device=like.device).expand(1, height, width)
    ys = torch.arange(height, dtype=like.dtype, device=like.device)[:, None].expand(1, height, width)
    return torch.stack([xs, ys], 1)


def unit_grid(like: Tensor) -> Tensor:
    """Return `(3, H * W)`: each pixel's x and y, from -1 to 1 across the last two dimensions, and a 1."""
    height, width = like.shape[-2], like.shape[-1]
    xs = torch.arange(1 - width, width, 2, dtype=like.dtype, device=like.device) / width
    ys = torch.arange(1 - height, height, 2, dtype=like.dtype, device=like.device) / height
    return torch.stack(torch.broadcast_tensors(xs, ys[:, None], xs.new_ones(height, width))).view(3, -1)


def neighbours(image: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the values on the left of, on the right of, above and below each pixel of `(B, C, H, W)`."""
    wide = F.pad(image, [1, 1, 1, 1], mode="replicate")
    rows, columns = wide[..., 1:-1, :], wide[..., 1:-1]
    return rows[..., :-2], rows[..., 2:], columns[..., :-2, :], columns[..., 2:, :]


def labels_at(labels: Tensor, height: int, width: int) -> Tensor:
    """Resample `(B, H, W)` labels to another size."""
    down, across = labels.shape[1], labels.shape[2]
    if down == 2 * height and across == 2 * width:
        return labels[:, 1::2, 1::2].contiguous()
    rows = torch.arange(down, 2 * down * height, 2 * down, device=labels.device) // (2 * height)
    columns = torch.arange(across, 2 * across * width, 2 * across, device=labels.device) // (2 * width)
    if height > down:  # Picking columns is the slow step, so it runs at the smaller height.
        return labels.gather(2, columns.expand(labels.shape[0], down, -1)).index_select(1, rows)
    return labels.index_select(1, rows).gather(2, columns.expand(labels.shape[0], height, -1))
