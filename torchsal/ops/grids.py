"""Pixel coordinates, shifts and warps in plain torch. Borders repeat."""

import torch
import torch.nn.functional as F
from torch import Tensor


def pixel_grid(like: Tensor) -> Tensor:
    """Return the x and y of each pixel of the last two dimensions, as `(1, 2, H, W)`."""
    height, width = like.shape[-2], like.shape[-1]
    xs = torch.arange(width, dtype=like.dtype, device=like.device).expand(height, width)
    ys = torch.arange(height, dtype=like.dtype, device=like.device)[:, None].expand(height, width)
    return torch.stack([xs, ys])[None]


def sample(image: Tensor, positions: Tensor) -> Tensor:
    """Read `image`, `(B, C, H, W)`, bilinearly at `positions`, `(B, 2, h, w)` in pixels."""
    x = positions[:, 0] * (2 / max(image.shape[3] - 1, 1)) - 1
    y = positions[:, 1] * (2 / max(image.shape[2] - 1, 1)) - 1
    return F.grid_sample(image, torch.stack([x, y], 3), padding_mode="border", align_corners=True)


def warp(image: Tensor, flow: Tensor) -> Tensor:
    """Read `image`, `(B, C, H, W)`, where `flow`, `(B, 2, H, W)` in pixels, points."""
    return sample(image, pixel_grid(flow) + flow)


def stays_inside(flow: Tensor) -> Tensor:
    """Return `(B, 1, H, W)` bool: whether each pixel's flow ends inside the frame."""
    target = pixel_grid(flow) + flow
    x, y = target[:, :1], target[:, 1:]
    return (x >= -0.5) & (x <= flow.shape[3] - 0.5) & (y >= -0.5) & (y <= flow.shape[2] - 0.5)


def neighbours(image: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the values on the left of, on the right of, above and below each pixel of `(B, C, H, W)`."""
    wide = F.pad(image, [1, 1, 1, 1], mode="replicate")
    return wide[..., 1:-1, :-2], wide[..., 1:-1, 2:], wide[..., :-2, 1:-1], wide[..., 2:, 1:-1]


def blur(image: Tensor, reach: int = 1) -> Tensor:
    """Filter `(B, C, H, W)` by 1-2-1 along both axes, with the taps `reach` pixels apart."""
    wide = F.pad(image, [reach, reach, reach, reach], mode="replicate")
    rows = (wide[:, :, : -2 * reach] + wide[:, :, 2 * reach :]).add(wide[:, :, reach:-reach], alpha=2)
    return (rows[..., : -2 * reach] + rows[..., 2 * reach :]).add(rows[..., reach:-reach], alpha=2) / 16
