"""Cutting masks into pieces: the small tables on which identities are kept."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..ops import region_sums, resize, sample
from ..runtime.chunks import Chunk, Chunked
from ..runtime.crossing import read_back, send
from ..vision.blobs import numbered_blobs
from ..vision.colour import pattern_colours
from ..vision.flow import DenseFlow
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


NO_PIECES = Pieces(
    places=np.zeros((0, 2), "f"),
    areas=np.zeros(0, "f"),
    sides=np.zeros(0, "f"),
    blobs=np.zeros(0, int),
    colours=np.zeros((0, 5), "f"),
    rings=np.zeros((0, len(RING)), "i"),
    motion=np.zeros((0, 2), "f"),
    camera=np.zeros(2, "f"),
    frame=np.ones(2),
)
"""Those of a frame with no mask, under a camera at rest."""


def median_outside(values: Tensor, marked: Tensor) -> Tensor:
    """Return the lower median of the last axis without the `marked` values, or 0 if none is left.

    `nanmedian` would raise on CUDA in deterministic mode.
    """
    middle = ((~marked).sum(-1, keepdim=True) - 1).clamp(min=0) // 2
    ordered = values.masked_fill(marked, torch.inf).sort(-1)[0]
    return ordered.take_along_dim(middle, -1)[..., 0].nan_to_num(posinf=0)


class Cutting(Chunked):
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
        around = places[:, :, None] + self.RING_REACH * sides[:, :, None, None] * send(
            np.array(RING, "f"), places.device
        )
        x, y = around.round().long().unbind(3)
        height, width = labels.shape[1:]
        index = y.clamp(0, height - 1) * width + x.clamp(0, width - 1)
        found = labels.flatten(1).gather(1, index.flatten(1)).view(index.shape)
        return torch.where(found >= 0, found, torch.arange(places.shape[1], device=found.device)[:, None]).int()

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        masks, frames = chunk.rows["masks"], chunk.rows["frames"] / 255
        labels, layout = self.squares(masks, frames)
        halves = [resize(images, masks.shape[1] // 2, masks.shape[2] // 2) for images in (frames, chunk.rows["before"])]
        flow = -self.flow(*halves)
        marked = resize(masks[:, None].to(flow.dtype), *flow.shape[2:]) > 0
        ground = median_outside(flow[..., ::2, ::2].flatten(2), marked[..., ::2, ::2].flatten(2))
        sums = region_sums(torch.cat([frames, layout], 1), labels, self.MOST_PIECES)
        return {"labels": labels, "sums": sums, "flow": flow, "ground": ground}

    def forward(self, frames: Tensor, before: Tensor, masks: Tensor) -> tuple[Tensor, list[Pieces]]:
        """Take `(T, 3, H, W)` uint8 frames, the one `before` each, and `(T, H, W)` masks.

        Returns each pixel's piece, as int32 with -1 for none, and each frame's table.
        """
        (height, width), rows = masks.shape[1:], {"frames": frames, "before": before, "masks": masks}
        found = self.in_chunks(Chunk(rows, {}, []), 1, height * width)
        labels, flow, ground = found["labels"], found["flow"], found["ground"]
        counts = (labels.amax([1, 2]) + 1).tolist()
        sums = found["sums"][:, : max(*counts, 1)]
        means = sums[..., :-1] / sums[..., -1:].clamp(min=1)
        rgb, blobs, sides, places = means[..., :3], means[..., 3].round(), means[..., 4], means[..., 5:]
        scale = np.array([width / flow.shape[3], height / flow.shape[2]], "f")
        motion = sample(flow, ((places + 0.5) / send(scale, flow.device) - 0.5).mT[:, :, None])[:, :, 0].mT
        short, rings = min(height, width), self.rings(labels, places, sides)
        columns = (
            (places + 0.5) / short,
            sums[..., -1] / short**2,
            sides / short,
            blobs.long(),
            pattern_colours(rgb[None])[0],
        )
        *tables, moves, cameras = read_back(*columns, rings, motion - ground[:, None], ground)
        tables.append(moves * (scale / short))
        size = np.array([width, height]) / short
        return labels, [
            Pieces._make([*(table[index, :count].copy() for table in tables), cameras[index] * (scale / short), size])
            for index, count in enumerate(counts)
        ]
