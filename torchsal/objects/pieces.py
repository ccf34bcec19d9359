"""Cutting masks into pieces: the small tables on which identities are kept."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..ops import region_sums, resize, sample
from ..vision.blobs import numbered_blobs
from ..vision.colour import pattern_colours
from ..vision.flow import DenseFlow
from ..vision.stage import Stage
from ..vision.superpixels import paint

RING = ((0, -1), (-1, 1), (1, 1), (0, 1), (-1, -1), (1, -1), (-1, 0), (1, 0))
"""Where a piece's neighbours lie. The first three are a pattern's constraints."""


class Pieces(NamedTuple):
    """The `N` pieces of one frame's mask, on the host. Lengths are fractions of the short side.

    Attributes:
        places: `(N, 2)` x and y.
        areas: `(N,)`.
        sides: `(N,)` of the squares that they were cut from.
        blobs: `(N,)` the connected part of the mask that each lies in, from 0.
        colours: `(N, 5)` as in `Regions`.
        rings: `(N, 8)` int32, the pieces around each, or itself where there is none.
        motion: `(N, 2)` since the frame before, beyond the camera's.
        camera: `(2,)` how far the ground has moved on the screen since then.
        frame: `(2,)` the frame's width and height.
    """

    places: np.ndarray
    areas: np.ndarray
    sides: np.ndarray
    blobs: np.ndarray
    colours: np.ndarray
    rings: np.ndarray
    motion: np.ndarray
    camera: np.ndarray
    frame: np.ndarray


class Cutting(Stage):
    """Cut each blob into squares, finer in a small blob, and describe them."""

    MOST_BLOBS = 1024
    MOST_PIECES = 8192  # Pixels beyond them go with the nearest piece.
    FINENESS = 2.5  # A square's side is the cube root of its blob's pixels over this: 40 pieces of 300, 230 of 50,000.
    RING_REACH = 1.5  # In sides.

    def __init__(self) -> None:
        super().__init__()
        self.flow = DenseFlow(warps=2, steps=8, full_size=False)

    def squares(self, masks: Tensor, like: Tensor) -> tuple[Tensor, Tensor]:
        """Return the `(T, H, W)` numbers of the pieces, and `(T, 2, H, W)` each pixel's blob and its squares' side."""
        blobs = numbered_blobs(masks, self.MOST_BLOBS)
        areas = region_sums(like[:, :1], blobs, self.MOST_BLOBS)[..., -1]
        sides = paint((areas ** (1 / 3) / self.FINENESS).round().clamp(min=2), blobs.clamp(min=0))
        rows, columns = (torch.arange(size, device=masks.device) for size in masks.shape[1:])
        chequer = 1 + ((columns / sides).int() & 1) + 2 * ((rows[:, None] / sides).int() & 1)
        labels = numbered_blobs(chequer * masks, self.MOST_PIECES + 1)
        return labels.masked_fill(labels == self.MOST_PIECES, -1), torch.stack([blobs.to(sides.dtype), sides], 1)

    def rings(self, labels: Tensor, places: Tensor, sides: Tensor) -> Tensor:
        around = places[:, :, None] + self.RING_REACH * sides[:, :, None, None] * places.new_tensor(RING)
        x, y = around.round().long().unbind(3)
        height, width = labels.shape[1:]
        index = y.clamp(0, height - 1) * width + x.clamp(0, width - 1)
        found = labels.flatten(1).gather(1, index.flatten(1)).view(index.shape)
        return torch.where(found >= 0, found, torch.arange(places.shape[1], device=found.device)[:, None]).int()

    def motion(self, frames: Tensor, before: Tensor, masks: Tensor, places: Tensor) -> tuple[Tensor, Tensor]:
        """Return how far the `(T, N, 2)` places have come beyond the camera, and `(T, 2)` the camera, in pixels."""
        height, width = masks.shape[1:]
        flow = -self.flow(*(resize(images, height // 2, width // 2) for images in (frames, before)))
        scale = places.new_tensor([width / flow.shape[3], height / flow.shape[2]])
        marked = resize(masks[:, None].to(flow.dtype), *flow.shape[2:]) > 0
        ground = flow.masked_fill(marked, torch.nan)[..., ::2, ::2].flatten(2).nanmedian(2)[0].nan_to_num()
        own = sample(flow, ((places + 0.5) / scale - 0.5).mT[:, :, None])[:, :, 0].mT
        return (own - ground[:, None]) * scale, ground * scale

    def forward(self, frames: Tensor, before: Tensor, masks: Tensor) -> tuple[Tensor, list[Pieces]]:
        """Take `(T, 3, H, W)` frames, the one `before` each, and `(T, H, W)` masks.

        Returns each pixel's piece, as int32 with -1 for none, and each frame's table.
        """
        labels, layout = self.squares(masks, frames)
        counts = (labels.amax([1, 2]) + 1).tolist()
        sums = region_sums(torch.cat([frames, layout], 1), labels, max(*counts, 1))
        means = sums[..., :-1] / sums[..., -1:].clamp(min=1)
        rgb, blobs, sides, places = means[..., :3], means[..., 3].round(), means[..., 4], means[..., 5:]
        motion, camera = self.motion(frames, before, masks, places)
        short = min(masks.shape[1:])
        columns = [
            (places + 0.5) / short,
            sums[..., -1] / short**2,
            sides / short,
            blobs.long(),
            pattern_colours(rgb[None])[0].float(),
            self.rings(labels, places, sides),
            motion / short,
        ]
        tables, cameras = [column.numpy(force=True) for column in columns], (camera / short).numpy(force=True)
        size = np.array([masks.shape[2], masks.shape[1]]) / short
        return labels, [
            Pieces._make([*(table[index, :count].copy() for table in tables), cameras[index], size])
            for index, count in enumerate(counts)
        ]
