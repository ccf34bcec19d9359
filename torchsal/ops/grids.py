"""Pixel coordinates and shifts in plain torch. Borders repeat."""

import torch
import torch.nn.functional as F
from torch import Tensor


def pixel_grid(like: Tensor) -> Tensor:
    """Return the x and y of each pixel of the last two dimensions, as `(1, 2, H, W)`."""
    height, width = like.shape[-2], like.shape[-1]
    xs = torch.arange(width, dtype=like.dtype, device=like.device).expand(height, width)
    ys = torch.arange(height, dtype=like.dtype, device=like.device)[:, None].expand(height, width)
    return torch.stack([xs, ys])[None]


def unit_grid(like: Tensor) -> Tensor:
    """Return `(3, H * W)`: each pixel's x and y, from -1 to 1 across the last two dimensions, and a 1."""
    x, y = (2 * pixel_grid(like)[0].flatten(1) + 1).unbind(0)
    return torch.stack([x / like.shape[-1] - 1, y / like.shape[-2] - 1, torch.ones_like(x)])


def stays_inside(flow: Tensor) -> Tensor:
    """Return `(B, 1, H, W)` bool: whether each pixel's flow ends inside the frame."""
    height, width = flow.shape[2], flow.shape[3]
    xs = torch.arange(width, dtype=flow.dtype, device=flow.device) - (width - 1) / 2
    ys = torch.arange(height, dtype=flow.dtype, device=flow.device) - (height - 1) / 2
    return ((flow[:, :1] + xs).abs() <= width / 2) & ((flow[:, 1:] + ys[:, None]).abs() <= height / 2)


def neighbours(image: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the values on the left of, on the right of, above and below each pixel of `(B, C, H, W)`."""
    wide = F.pad(image, [1, 1, 1, 1], mode="replicate")
    return wide[..., 1:-1, :-2], wide[..., 1:-1, 2:], wide[..., :-2, 1:-1], wide[..., 2:, 1:-1]


def labels_at(labels: Tensor, height: int, width: int) -> Tensor:
    """Resample `(B, H, W)` labels to another size."""
    rows = (2 * torch.arange(height, device=labels.device) + 1) * labels.shape[1] // (2 * height)
    columns = (2 * torch.arange(width, device=labels.device) + 1) * labels.shape[2] // (2 * width)
    return labels.index_select(1, rows).index_select(2, columns)
