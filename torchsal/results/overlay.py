"""Draws objects on their frames, on the device and a batch at a time. Only the pixels that change are visited."""

import colorsys
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor

from torchsal.runtime.transfer import send

TINT = 255, 40, 130  # The RGB of id 1.
OPACITY = 0.35  # The share of an object's colour in its pixels.
HUE_STEP = 0.381966  # The turns of hue from one id to the next. The golden angle keeps neighbours far apart.
MAX_DIGITS = 10  # The digits of the largest int32 id.


@lru_cache(4096)
def id_colour(number: int) -> tuple[int, ...]:
    """Return an id's RGB. The first is `TINT`."""
    hue, saturation, value = colorsys.rgb_to_hsv(*TINT)
    return tuple(map(round, colorsys.hsv_to_rgb((hue + (number - 1) * HUE_STEP) % 1, saturation, value)))


class OverlayBoxes(NamedTuple):
    """The `m` objects to draw in a batch, on the host: the indices of their `frames`, `ids`, and `(m, 4)` `boxes`."""

    frames: np.ndarray
    ids: np.ndarray
    boxes: np.ndarray


@lru_cache(8)
def _digit_glyphs(short_side: int, thickness: int) -> np.ndarray:
    """Return `(10, h, w)`: how much of a label's colour each digit leaves, from 0 to 1."""
    font = cv2.FONT_HERSHEY_SIMPLEX, max(0.3, short_side / 900)
    width, height = cv2.getTextSize("0", *font, thickness)[0]
    cells = np.full((10, height + 2 * thickness + 1, width + 1), 255, np.uint8)
    for digit, cell in enumerate(cells):
        cv2.putText(cell, str(digit), (thickness // 2, height + thickness), *font, (0,), thickness, cv2.LINE_AA)
    return cells / np.float32(255)


class _Canvas:
    """A copy of `(n, 3, H, W)` frames. A pixel's offset is that of its red value in the flattened tensor."""

    def __init__(self, frames: Tensor) -> None:
        self.frames, self.device = frames.clone(memory_format=torch.contiguous_format), frames.device
        self.height, self.width = frames.shape[2:]
        self.area, self.thickness = self.height * self.width, max(1, round(min(frames.shape[2:]) / 300))
        self.channels = [self.frames.view(-1)[channel * self.area :] for channel in range(3)]

    def tint(self, ids: Tensor, sorted_ids: np.ndarray, palette: np.ndarray, count: int) -> None:
        """Tint the `count` pixels that have an id, and outline each object. `palette` follows `sorted_ids`."""
        ids = ids.reshape(-1)
        pixels = torch.nonzero_static(ids, size=count)[:, 0]
        pixel_ids, inside = ids.index_select(0, pixels), torch.ones_like(pixels, dtype=torch.bool)
        for step in (self.thickness, -self.thickness, self.thickness * self.width, -self.thickness * self.width):
            # A step past the frame's side lands anywhere. The object's box covers such pixels.
            inside &= ids.index_select(0, (pixels + step).clamp_(0, len(ids) - 1)) == pixel_ids
        opacity = inside.float().mul_(OPACITY - 1).add_(1)
        bounds = send(sorted_ids[:-1].astype(np.int32), self.device)
        entries = torch.searchsorted(bounds, pixel_ids.int(), out_int32=True)
        offsets = pixels.div(self.area, rounding_mode="trunc").mul_(2 * self.area).add_(pixels)
        for channel, colours in zip(self.channels, send(palette.T.astype(np.float32, "C"), self.device), strict=True):
            mixed = channel.index_select(0, offsets).float().lerp_(colours.index_select(0, entries), opacity)
            channel.scatter_(0, offsets, mixed.round_().to(torch.uint8))

    def fill(self, frames: np.ndarray, corners: np.ndarray, colours: np.ndarray, digits: np.ndarray | None) -> None:
        """Fill rectangles that start within the frame with their `(m, 3)` `colours`, under `digits` if given."""
        left, top, right, bottom = corners.clip(0, [self.width, self.height] * 2).T
        widths, sizes = np.maximum(right - left, 1), (right - left).clip(0) * (bottom - top).clip(0)
        starts = 3 * self.area * frames + self.width * top + left
        table = send(np.stack([sizes, np.cumsum(sizes) - sizes, widths, starts]), self.device)
        rectangles = torch.repeat_interleave(table[0], output_size=int(sizes.sum()))
        first, width, start = (column.index_select(0, rectangles) for column in table[1:])
        within = torch.arange(len(rectangles), device=self.device) - first
        y = within.div(width, rounding_mode="trunc")
        x = within - y * width
        values = send(colours.astype(np.uint8), self.device).index_select(0, rectangles)
        if digits is not None:
            cells = send(_digit_glyphs(min(self.height, self.width), self.thickness), self.device)
            values = (values * cells[send(digits, self.device)[rectangles], y, x][:, None]).to(torch.uint8)
        # Where rectangles overlap, the darkest wins: that is the same on every run, and hides no digit.
        offsets = start + y * self.width + x
        for channel, levels in zip(self.channels, values.unbind(1), strict=True):
            channel.scatter_reduce_(0, offsets, levels, "amin", include_self=False)

    def draw_boxes(self, marks: OverlayBoxes, colours: np.ndarray) -> None:
        x1, y1, x2, y2 = marks.boxes.T
        sides = (
            (x1, y1, x2, np.minimum(y1 + self.thickness, y2)),
            (x1, np.maximum(y2 - self.thickness, y1), x2, y2),
            (x1, y1, np.minimum(x1 + self.thickness, x2), y2),
            (np.maximum(x2 - self.thickness, x1), y1, x2, y2),
        )
        self.fill(np.tile(marks.frames, 4), np.hstack(sides).T, np.tile(colours, (4, 1)), None)

    def draw_labels(self, marks: OverlayBoxes, colours: np.ndarray) -> None:
        """Write each id above its box, or as near to there as the frame allows."""
        height, width = _digit_glyphs(min(self.height, self.width), self.thickness).shape[1:]
        shifted = marks.ids[:, None] // 10 ** np.arange(MAX_DIGITS)
        (objects, powers), lengths = shifted.nonzero(), (shifted > 0).sum(1)
        left = np.minimum(marks.boxes[:, 0], self.width - lengths * width).clip(0)
        left, top = (left + (lengths - 1) * width)[objects] - powers * width, (marks.boxes[objects, 1] - height).clip(0)
        corners = np.column_stack([left, top, left + width, top + height])
        self.fill(marks.frames[objects], corners, colours[objects], shifted[objects, powers] % 10)


def draw_overlay(frames: Tensor, ids: Tensor, marks: OverlayBoxes, object_pixels: int) -> Tensor:
    """Return `(n, 3, H, W)` uint8 `frames` with each object tinted, outlined and boxed in its colour, under its id.

    `object_pixels` is how many of the `(n, H, W)` `ids` are not 0. With that, nothing here waits for the device.
    """
    if not len(marks.ids):
        return frames
    marks = OverlayBoxes(marks.frames, marks.ids.astype(np.int64), marks.boxes.round().astype(np.int64))
    sorted_ids, entries = np.unique(marks.ids, return_inverse=True)
    canvas, palette = _Canvas(frames), np.array(list(map(id_colour, sorted_ids.tolist())))
    canvas.tint(ids, sorted_ids, palette, object_pixels)
    canvas.draw_boxes(marks, palette[entries])
    canvas.draw_labels(marks, palette[entries])
    return canvas.frames
