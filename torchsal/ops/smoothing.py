"""The recursive filter of the domain transform (Gastal and Oliveira, 2011)."""

import math
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from .dispatch import like_first, operator, pulled_back
from .signature import Limit, floats
from .stencils import steps


def _scan(values: Tensor, links: Tensor) -> Tensor:
    """Solve `y[i] = (1 - links[i]) values[i] + links[i] y[i - 1]` along the last axis, doubling the reach each step."""
    total = (1 - links) * values
    reach = 1
    while reach < values.shape[-1]:
        total = torch.addcmul(total, links, F.pad(total[..., :-reach], [reach, 0]))
        links = F.threshold(links * F.pad(links[..., :-reach], [reach, 0]), 1e-18, 0.0)  # Denormals are slow.
        reach *= 2
    return total


def _scan_both_ways(values: Tensor, links: Tensor) -> Tensor:
    inner = links[..., 1:]
    forward = _scan(values, F.pad(inner, [1, 0]))
    return _scan(forward.flip(-1), F.pad(inner.flip(-1), [1, 0])).flip(-1)


def smooth_reference(image: Tensor, links: Tensor, passes: int) -> Tensor:
    for _ in range(passes):
        image = _scan_both_ways(image, links[:, :1])
        image = _scan_both_ways(image.mT.contiguous(), links[:, 1:].mT.contiguous()).mT.contiguous()
        links = links * links
    return image


def smooth_backward_reference(image: Tensor, links: Tensor, passes: int, gradient: Tensor) -> tuple[Tensor, ...]:
    return pulled_back(partial(smooth_reference, passes=passes), gradient, image, links)


@operator(
    smooth_backward_reference, lambda image, links, *_: (image.new_empty(image.shape), links.new_empty(links.shape))
)
def smooth_backward(image: Tensor, links: Tensor, passes: int, gradient: Tensor) -> tuple[Tensor, Tensor]:
    """Return the gradients of `smooth`'s image and links."""
    return torch.ops.torchsal.smooth_backward(image, links, passes, gradient)


@operator(
    smooth_reference,
    like_first,
    backward=lambda needed, *arguments: smooth_backward(*arguments),
    image=floats("B C H W"),
    links=floats("B 2 H W"),
    passes=Limit(1),
)
def smooth(image: Tensor, links: Tensor, passes: int) -> Tensor:
    """Filter `image`, `(B, C, H, W)`, along rows and then columns, `passes` times, at half the range each time.

    `links`, `(B, 2, H, W)` in [0, 1], says how much passes between a pixel and the one on its left, and above it.
    """
    return torch.ops.torchsal.smooth(image, links, passes)


def domain_transform(
    image: Tensor, guide: Tensor | None = None, spatial: float = 0.03, colour: float = 0.15, passes: int = 2
) -> Tensor:
    """Smooth `image`, `(B, C, H, W)`, but not across edges.

    Args:
        image: float32 or float64.
        guide: `(B, ., H, W)`, whose edges count; `image` by default.
        spatial: the blur's standard deviation where the guide is flat, as a fraction of the short side.
        colour: the L1 change in the guide that counts as that distance.
        passes: the number of passes. More passes leave fewer streaks.

    Example:
        >>> domain_transform(torch.rand(2, 3, 48, 64)).shape
        torch.Size([2, 3, 48, 64])
    """
    if guide is None:
        guide = image
    elif guide.dim() != 4 or guide.shape[:1] != image.shape[:1] or guide.shape[2:] != image.shape[2:]:
        raise ValueError(f"expected a guide with the batch and size of image, {image.shape}, got {guide.shape}")
    change = steps(guide, backward=True)
    sigma = spatial * min(image.shape[2], image.shape[3])
    rate = math.sqrt(2 * (4.0**passes - 1) / 3) / 2.0 ** (passes - 1)
    links = torch.rsub(change, -rate / sigma, alpha=rate / colour).clamp_(min=-20.0).exp_()  # Denormals are slow.
    return smooth(image, links, passes)
