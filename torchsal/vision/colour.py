"""Colour spaces. Channels lie along dimension 1 unless a function says otherwise."""

import torch
from torch import Tensor


def luma(rgb: Tensor) -> Tensor:
    """Return the brightness of `(B, 3, ...)` RGB as `(B, 1, ...)`."""
    red, green, blue = rgb.split(1, 1)
    return (0.299 * red).add(green, alpha=0.587).add(blue, alpha=0.114)


def opponent(rgb: Tensor) -> Tensor:
    """Return brightness, red against green, and yellow against blue: a linear stand-in for Lab / 100."""
    grey, (red, green, blue) = luma(rgb), rgb.split(1, 1)
    return torch.cat([grey, red - green, grey - blue], 1)


def pattern_colours(rgb: Tensor) -> Tensor:
    """Return the paper's five colours for `(..., 3)` RGB: R, G and B, then Lab's a and b over 100."""
    linear = torch.where(rgb > 0.04045, ((rgb.clamp(min=0.04) + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    r, g, b = linear.unbind(-1)
    x = (0.412453 * r + 0.357580 * g + 0.180423 * b) / 0.95047
    y = 0.212671 * r + 0.715160 * g + 0.072169 * b
    z = (0.019334 * r + 0.119193 * g + 0.950227 * b) / 1.08883
    xyz = torch.stack([x, y, z], -1)
    root = torch.where(xyz > 0.008856, xyz.clamp(min=0.008) ** (1 / 3), 7.787 * xyz + 4 / 29)
    return torch.cat([rgb, 5 * (root[..., :1] - root[..., 1:2]), 2 * (root[..., 1:2] - root[..., 2:])], -1)
