"""The windows that SAM 2 is shown. They give it more detail than whole frames would at five times the cost."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops import domain_transform, resize
from ...result import mask_boxes
from ...vision.frames import as_kernel_input
from ...vision.tensors import ramp

UnitBox = list[float]
"""Left, top, right and bottom, from 0 to 1 across the frame."""

MARGIN = 0.08  # A window's usual room on each side of a box, as a share of the box along that axis.
SNAP_WIDTH = 0.006  # The width of the smoothing that moves an outline onto the frame's edges, in short sides.
SNAP_CONTRAST = 0.3  # The change in colour that stops the smoothing of an outline.


def unit_boxes(maps: Tensor, level: float = 0.2) -> Tensor:
    """Return `(B, 4)` boxes, as in `UnitBox`, around the parts of `(B, h, w)` maps above `level` times their peak."""
    corners = mask_boxes(maps > level * maps.amax([1, 2], keepdim=True)).view(-1, 2, 2)
    return torch.stack([corners[..., 0] / maps.shape[2], corners[..., 1] / maps.shape[1]], 2).flatten(1)


def _pixel_box(window: UnitBox, height: int, width: int) -> tuple[int, int, int, int]:
    """Return a window's edges in whole pixels. They lie within the frame, and at least one pixel apart."""
    left, top, right, bottom = (round(edge * side) for edge, side in zip(window, [width, height] * 2, strict=True))
    left, top = min(max(left, 0), width - 1), min(max(top, 0), height - 1)
    return left, top, min(max(right, left + 1), width), min(max(bottom, top + 1), height)


def pad_window(window: UnitBox, padding: list[float], size: torch.Size) -> UnitBox:
    """Move each edge of a window outwards by its `padding`, to a whole pixel within a frame of `size`."""
    padded = [edge + sign * step for edge, sign, step in zip(window, (-1, -1, 1, 1), padding, strict=True)]
    left, top, right, bottom = _pixel_box(padded, *size)
    return [left / size[1], top / size[0], right / size[1], bottom / size[0]]


def window_around(box: UnitBox, size: torch.Size, margin: float = MARGIN) -> UnitBox:
    """Return a window around `box`, in a frame of `size`.

    Each side gains the share `margin` of the box along that axis, 6% of its long side and 2% of the frame's short side.
    """
    (left, top, right, bottom), (height, width) = box, size
    common = 0.06 * max((right - left) * width, (bottom - top) * height) + 0.02 * min(size)
    across, down = margin * (right - left) + common / width, margin * (bottom - top) + common / height
    return pad_window(box, [across, down] * 2, size)


def _window_view(image: Tensor, window: UnitBox) -> Tensor:
    left, top, right, bottom = _pixel_box(window, *image.shape[-2:])
    return image[..., top:bottom, left:right]


def resized_crop(image: Tensor, window: UnitBox, side: int) -> Tensor:
    """Return the `window` of a `(C, H, W)` image as `(1, C, side, side)` floats."""
    return resize(as_kernel_input(_window_view(image[None], window), image), side, side).float()


def paste_logits(logits: Tensor, window: UnitBox, size: torch.Size) -> Tensor:
    """Return a map of `size` that has the probabilities of `(h, w)` logits in `window`, and 0 elsewhere."""
    probabilities = logits.new_zeros(size)
    inside = _window_view(probabilities, window)
    inside += F.interpolate(logits[None, None], inside.shape, mode="bicubic")[0, 0].sigmoid()
    return probabilities


def snap_to_edges(probabilities: Tensor, frames: Tensor, bias: float = 0.4, epsilon: float = 0.02) -> Tensor:
    """Move the outline in `(..., h, w)` maps onto the edges of their `(..., 3, H, W)` frames, by a pixel or two.

    SAM's masks are coarser than the frame and lose the tips of thin parts, so their log-odds gain `bias`.
    """
    maps = probabilities.reshape(-1, 1, *probabilities.shape[-2:])
    guide = resize(as_kernel_input(frames.reshape(-1, *frames.shape[-3:]), maps), *maps.shape[2:]).to(maps)
    logits = domain_transform(torch.logit(maps, epsilon), guide, SNAP_WIDTH, SNAP_CONTRAST, passes=1)
    return ramp((logits.view(probabilities.shape) + bias).sigmoid(), 2 * epsilon, 1 - 2 * epsilon)
