"""The windows that SAM 2 is shown. They give it more detail than whole frames would at five times the cost."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops import domain_transform, resize
from ...ops.grids import pixel_grid
from ...result import mask_boxes
from ...vision.batched import ramp
from ...vision.frames import as_kernel_input

Window = list[float]
"""Left, top, right and bottom, from 0 to 1 across the frame."""

SNAPPING = (0.006, 0.3)  # The width of the smoothing in short sides, and the change in colour that stops it.


def unit_boxes(maps: Tensor, level: float = 0.2) -> Tensor:
    """Return `(B, 2, 2)`: the corners, x and y in [0, 1], around `(B, h, w)` maps above `level` of their peak."""
    corners = mask_boxes(maps > level * maps.amax([1, 2], keepdim=True)).view(-1, 2, 2)
    return torch.stack([corners[..., 0] / maps.shape[2], corners[..., 1] / maps.shape[1]], 2)


def on_pixels(window: Window, size: torch.Size) -> Window:
    """Move a window into a frame of `size`, and onto whole pixels, of which it keeps at least one."""
    height, width = size
    left, top = (min(max(round(edge * side), 0), side - 1) for edge, side in zip(window, (width, height), strict=False))
    right, bottom = (
        min(max(round(window[2] * width), left + 1), width),
        min(max(round(window[3] * height), top + 1), height),
    )
    return [left / width, top / height, right / width, bottom / height]


def around(
    box: Window, size: torch.Size, own_side: float = 0.08, long_side: float = 0.06, fixed: float = 1 / 50
) -> Window:
    """Return a window with room around `box`, in a frame of `size`.

    The room is a share of the box's `own_side` along that axis, a share of its `long_side`, and a `fixed` share of the
    frame's short side.
    """
    (left, top, right, bottom), (height, width) = box, size
    common = long_side * max((right - left) * width, (bottom - top) * height) + fixed * min(size)
    across, down = own_side * (right - left) + common / width, own_side * (bottom - top) + common / height
    return on_pixels([left - across, top - down, right + across, bottom + down], size)


def within(image: Tensor, window: Window) -> Tensor:
    """Return a view of the part of `(..., H, W)` that `window` covers."""
    height, width = image.shape[-2:]
    left, top, right, bottom = on_pixels(window, image.shape[-2:])
    return image[..., round(top * height) : round(bottom * height), round(left * width) : round(right * width)]


def close_up(image: Tensor, window: Window, side: int) -> Tensor:
    """Return the `window` of a `(C, H, W)` image as `(1, C, side, side)` floats."""
    return resize(as_kernel_input(within(image[None], window), image), side, side).float()


def placed(logits: Tensor, window: Window, size: torch.Size) -> Tensor:
    """Return the map of `size` in which `(h, w)` logits cover `window`."""
    whole = logits.new_zeros(size)
    part = within(whole, window)
    part += F.interpolate(logits[None, None], part.shape, mode="bicubic")[0, 0].sigmoid()
    return whole


def snapped(chance: Tensor, frame: Tensor, leaning: float = 0.4, doubt: float = 0.02) -> Tensor:
    """Move the outline in `(..., h, w)` maps onto the edges of their `(..., 3, H, W)` frames, by a pixel or two.

    SAM's answers are coarser than the frame and lose the tips of thin parts, so their log-odds gain `leaning`.
    """
    maps, frames = chance.reshape(-1, 1, *chance.shape[-2:]), frame.reshape(-1, *frame.shape[-3:])
    guide = resize(as_kernel_input(frames, chance), *chance.shape[-2:]).to(chance)
    odds = domain_transform(torch.logit(maps, doubt), guide, *SNAPPING, passes=1).view(chance.shape)
    return ramp((odds + leaning).sigmoid(), 2 * doubt, 1 - 2 * doubt)


class Extent(NamedTuple):
    """The `box` of an answer in its frame, or `None` if it is empty, and a `wider` window if its own cuts it off."""

    box: Window | None
    wider: Window | None


def extents(
    logits: Tensor, windows: list[Window], size: torch.Size, cut: float = 0.015, growth: float = 0.7
) -> list[Extent]:
    """Judge `(B, h, w)` answers. Where one covers the share `cut` of a side, its window grows by `growth`."""
    masks = logits > 0
    sides = [
        side.float().mean(1, keepdim=True) for side in (masks[:, :, 0], masks[:, 0], masks[:, :, -1], masks[:, -1])
    ]
    found = []
    for row, window in zip(torch.cat([unit_boxes(masks.float()).flatten(1), *sides], 1).tolist(), windows, strict=True):
        lengths = [window[2] - window[0], window[3] - window[1]] * 2
        box = [window[index % 2] + row[index] * lengths[index] for index in range(4)]
        moves = [
            sign * growth * length * (share > cut)
            for sign, length, share in zip((-1, -1, 1, 1), lengths, row[4:], strict=True)
        ]
        wider = on_pixels([edge + move for edge, move in zip(window, moves, strict=True)], size)
        found.append(Extent(box if row[2] else None, wider if wider != window else None))
    return found


def spread_points(maps: Tensor, count: int, far: float = 0.4) -> Tensor:
    """Return `(B, count, 2)` points in [0, 1], deep inside square `maps` and up to `far` apart, one on each part."""
    depth = F.avg_pool2d(F.avg_pool2d(maps, 7, 1, 3), 7, 1, 3).flatten(1) ** 3
    places = (pixel_grid(maps)[0].flatten(1).T + 0.5) / maps.shape[1]
    room, points = torch.full_like(depth, far), []
    for _ in range(count):
        points.append(places[(depth * room).argmax(1)])
        room = torch.minimum(room, (places - points[-1][:, None]).norm(dim=2))
    return torch.stack(points, 1)
