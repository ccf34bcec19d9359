"""Colours, and histograms of them."""

import torch
import torch.nn.functional as F
from kornia.color import rgb_to_linear_rgb
from torch import Tensor

from ..ops import dilate
from ..ops.exact import scatter_sum


def lab_chroma(rgb: Tensor) -> Tensor:
    """Return CIELAB's a and b, under D65, for `(B, T, N, 3)` sRGB.

    kornia's `rgb_to_lab` uploads its constants on every call, which a CUDA graph cannot hold.
    """
    red, green, blue = rgb_to_linear_rgb(rgb.permute(0, 3, 1, 2)).unbind(1)
    x = (0.412453 * red + 0.357580 * green + 0.180423 * blue) / 0.95047
    y = 0.212671 * red + 0.715160 * green + 0.072169 * blue
    z = (0.019334 * red + 0.119193 * green + 0.950227 * blue) / 1.08883
    xyz, knee = torch.stack([x, y, z], 3), 0.008856
    x, y, z = torch.where(xyz > knee, xyz.clamp(min=knee).pow(1 / 3), 7.787 * xyz + 4 / 29).unbind(3)
    return torch.stack([500 * (x - y), 200 * (y - z)], 3)


def pattern_colours(rgb: Tensor) -> Tensor:
    """Return the paper's five colours for `(B, T, N, 3)` RGB: R, G and B, then Lab's a and b over 100."""
    return torch.cat([rgb, lab_chroma(rgb) / 100], 3)


def colour_bins(images: Tensor, levels: int) -> Tensor:
    """Return which of `levels ** 3` bins each pixel of `(B, 3, ...)` RGB in [0, 1] lies in, as `(B, ...)`."""
    red, green, blue = (images.detach() * levels).floor_().clamp_(0, levels - 1).unbind(1)
    return blue.add(green, alpha=levels).add_(red, alpha=levels * levels).long()


def colour_counts(bins: Tensor, votes: Tensor, levels: int) -> Tensor:
    """Add up `(B, 2, ...)` votes, for the object and for the background, by bin. Returns `(B, 2, levels ** 3)`."""
    return scatter_sum(votes.flatten(2), bins.flatten(1), levels * levels * levels)


def object_odds(counts: Tensor, bins: Tensor, prior: float) -> Tensor:
    """Return how much more often each pixel's colour lay on the object. Each bin starts with `prior` votes a side."""
    on_object, on_background = (counts + prior).unbind(1)
    return (on_object / on_background).gather(1, bins.flatten(1)).view(bins.shape)


def local_counts(inside: Tensor, bins: Tensor, levels: int, cells: int = 30) -> Tensor:
    """Count the colours on an object and beside it, as `colour_counts` does.

    Args:
        inside: `(n, 1, h, w)` in [0, 1].
        bins: `(n, h, w)`, from `colour_bins`.
        levels: as it took them.
        cells: "beside" is within three cells, of which the short side has this many.
    """
    cell = max(min(inside.shape[2], inside.shape[3]) // cells, 1)
    near = F.interpolate(dilate(dilate(dilate(F.avg_pool2d(inside, cell)))), inside.shape[2:])
    return colour_counts(bins, torch.cat([inside, 1 - inside], 1) * near, levels)


def local_odds(inside: Tensor, frames: Tensor, levels: int = 16, prior: float = 1.0) -> Tensor:
    """Return how much more often each colour of `(n, 3, H, W)` frames lies `inside`, `(n, 1, H, W)`, than beside."""
    bins = colour_bins(frames, levels)
    return object_odds(local_counts(inside[:, :, ::2, ::2], bins[:, ::2, ::2], levels), bins, prior)[:, None]


def soft_histograms(values: Tensor, weights: Tensor, levels: int, width: float) -> Tensor:
    """Return the `(B, levels ** 3)` histograms of `(B, N, 3)` values in [0, 1], blurred by `width` bins.

    Unlike `colour_counts`, this passes a gradient to the colours. It suits superpixels, and is too slow for pixels.
    """
    middles = (torch.arange(levels, dtype=values.dtype, device=values.device) + 0.5) / levels
    closeness = -0.5 * ((values[..., None] - middles) * (levels / width)).square()
    first, second, third = closeness.clamp(min=-20.0).softmax(3).unbind(2)  # Denormals are slow.
    return ((first[..., None] * second[:, :, None]).flatten(2).mT @ (third * weights[..., None])).flatten(1)
