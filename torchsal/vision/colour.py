"""Colour features, and colour histograms that tell an object from its background."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import dilate
from ..ops.exact import scatter_sum


def lab_chroma(rgb: Tensor) -> Tensor:
    """Return CIELAB's a and b, under D65, for `(B, T, N, 3)` sRGB.

    kornia's `rgb_to_lab` uploads its constants on every call, which a CUDA graph cannot hold. Importing kornia
    would also add a sixth to the command's start-up.
    """
    red, green, blue = torch.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92).unbind(3)
    x = (0.412453 * red).add(green, alpha=0.357580).add(blue, alpha=0.180423) / 0.95047
    y = (0.212671 * red).add(green, alpha=0.715160).add(blue, alpha=0.072169)
    z = (0.019334 * red).add(green, alpha=0.119193).add(blue, alpha=0.950227) / 1.08883
    xyz, knee = torch.stack([x, y, z], 3), 0.008856
    x, y, z = torch.where(xyz > knee, xyz.clamp(min=knee).pow(1 / 3), 7.787 * xyz + 4 / 29).unbind(3)
    return torch.stack([500 * (x - y), 200 * (y - z)], 3)


def rgb_with_chroma(rgb: Tensor) -> Tensor:
    """Return the paper's five colour channels for `(B, T, N, 3)` RGB: R, G and B, then Lab's a and b over 100."""
    return torch.cat([rgb, lab_chroma(rgb) / 100], 3)


def colour_bins(images: Tensor, levels: int) -> Tensor:
    """Return which of `levels ** 3` bins each pixel of `(B, 3, ...)` RGB in [0, 1] lies in, as `(B, ...)`."""
    red, green, blue = (images.detach() * levels).floor_().clamp_(0, levels - 1).unbind(1)
    return blue.add(green, alpha=levels).add_(red, alpha=levels * levels).long()


def colour_histograms(bins: Tensor, weights: Tensor, levels: int) -> Tensor:
    """Return the `(B, 2, levels ** 3)` histograms of `(B, ...)` bins, by `(B, 2, ...)` weights: object, background."""
    return scatter_sum(weights.flatten(2), bins.flatten(1), levels * levels * levels)


def object_odds(histograms: Tensor, bins: Tensor, prior: float) -> Tensor:
    """Return the object's count over the background's for each of `(B, ...)` bins. `prior` is added to both counts."""
    on_object, on_background = (histograms + prior).unbind(1)
    return (on_object / on_background).gather(1, bins.flatten(1)).view(bins.shape)


def local_histograms(mask: Tensor, bins: Tensor, levels: int, cells: int = 30) -> Tensor:
    """Return the `(B, 2, levels ** 3)` histograms of an object and of the background near it.

    `mask` is `(B, 1, h, w)` in [0, 1], and `bins` is `(B, h, w)`. "Near" is within three cells, of which the frame's
    short side has `cells`.
    """
    cell = max(min(mask.shape[2], mask.shape[3]) // cells, 1)
    near = F.interpolate(dilate(dilate(dilate(F.avg_pool2d(mask, cell)))), mask.shape[2:])
    return colour_histograms(bins, torch.cat([mask, 1 - mask], 1) * near, levels)


def local_colour_odds(mask: Tensor, frames: Tensor, levels: int = 16, prior: float = 1.0) -> Tensor:
    """Return how much more often each pixel's colour lies in a `(B, 1, H, W)` mask than near it, in the same shape."""
    bins = colour_bins(frames, levels)
    return object_odds(local_histograms(mask[:, :, ::2, ::2], bins[:, ::2, ::2], levels), bins, prior)[:, None]
