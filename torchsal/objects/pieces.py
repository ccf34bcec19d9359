"""Cutting masks into small squares: the tables on which objects are followed."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import region_bounds, region_sums, sample
from ..ops.colour import opponent
from ..runtime.chunks import Chunk, Chunked
from ..vision.blobs import numbered_blobs


class Detections(NamedTuple):
    """The masks of `n` frames, cut up. Places are on the screen, as fractions of its short side.

    Attributes:
        labels: `(n, h, w)` int32, each pixel's piece, or -1.
        pieces: `(n, N, .)` as in `ops.tracks.Pieces`. Their motion is that beyond the camera's.
        blobs: `(n, B, .)` as in `ops.tracks.Blobs`.
        camera: `(n, 2)` how far the ground has moved on the screen since the frame before.
    """

    labels: Tensor
    pieces: Tensor
    blobs: Tensor
    camera: Tensor

    def rows(self, start: int, stop: int | None = None) -> "Detections":
        return Detections(*(field[start:stop] for field in self))


def _padded_together(tables: Sequence[Tensor]) -> Tensor:
    longest = max(table.shape[1] for table in tables)
    return torch.cat([F.pad(table, [0, 0, 0, longest - table.shape[1]]) for table in tables])


def joined(parts: Sequence[Detections]) -> Detections:
    if len(parts) == 1:
        return parts[0]
    labels, pieces, blobs, camera = zip(*parts, strict=True)
    return Detections(torch.cat(labels), _padded_together(pieces), _padded_together(blobs), torch.cat(camera))


class Blobbing(Chunked):
    """Number the connected parts of each mask, and find their boxes."""

    MOST_BLOBS = 1024  # In a frame. Any more are noise, and are left out.

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        blobs = numbered_blobs(chunk.rows["masks"], self.MOST_BLOBS + 1)
        blobs = blobs.masked_fill_(blobs == self.MOST_BLOBS, -1)
        return {"blobs": blobs, "bounds": region_bounds(blobs, self.MOST_BLOBS)}

    def forward(self, masks: Tensor) -> tuple[Tensor, Tensor]:
        found = self.in_chunks(Chunk({"masks": masks}, {}, []), 1, masks.shape[1] * masks.shape[2])
        return found["blobs"], found["bounds"]


class Cutting(Chunked):
    """Lay a grid over the box of each blob, finer over a small one, and describe the squares."""

    FINENESS = 3.3  # A square's side is the cube root of its box's pixels over this: 90 squares of 360, 500 of 100,000.
    CHROMA = 1.5  # The weight of colour against brightness.

    def __init__(self) -> None:
        super().__init__()
        self.blobbing = Blobbing()

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        blobs, frames = chunk.rows["blobs"], chunk.rows["frames"]
        count, height, width = blobs.shape
        own = chunk.rows["grids"].gather(2, (blobs + 1).long().view(count, 1, -1).expand(-1, 5, -1))
        left, top, side, columns, first = own.view(count, 5, height, width).unbind(1)
        xs, ys = (torch.arange(size, dtype=own.dtype, device=own.device) for size in (width, height))
        labels = ((xs - left) / side).floor_().addcmul_(((ys[:, None] - top) / side).floor_(), columns).add_(first)
        labels = labels.masked_fill_(blobs < 0, -1).int()
        return {"labels": labels, "sums": region_sums(frames.float(), labels, chunk.sizes[0])}

    def forward(self, frames: Tensor, masks: Tensor, flow: Tensor, camera: Tensor) -> Detections:
        """Take `(n, 3, h, w)` uint8 frames, their `(n, h, w)` masks, and `flow` and `camera` as in `Estimate`."""
        (height, width), short = masks.shape[1:], min(masks.shape[1:])
        blobs, bounds = self.blobbing(masks)
        low, last = bounds.split(2, 2)
        there = last >= 0
        low, high = (low * there).float(), (last + 1).float()
        extent = high - low
        side = (extent.prod(2, keepdim=True) ** (1 / 3) / self.FINENESS).round_().clamp_(min=2)
        cells = (extent / side).ceil_()
        counts = cells.prod(2, keepdim=True)
        ends = counts.long().cumsum(1)
        most_pieces, most_blobs = torch.stack([ends.max(), there.sum(1).max()]).clamp_(min=1).tolist()

        first = ends - counts
        grids = torch.cat([low, side, cells[..., :1], first], 2)[:, :most_blobs].mT
        grids = F.pad(grids, [1, 0], value=1.0)  # For the ground.
        rows = {"blobs": blobs, "frames": frames, "grids": grids}
        found = self.in_chunks(Chunk(rows, {}, [most_pieces]), 1, height * width)
        totals, areas = found["sums"].split([5, 1], 2)
        rgb, places = (totals / areas.clamp(min=1)).split([3, 2], 2)
        places = places + 0.5

        shrink = flow.shape[3] / height
        ahead, behind = sample(flow.flatten(1, 2), (places * shrink - 0.5).mT[:, :, None])[:, :, 0].mT.chunk(2, 2)
        camera = camera / (shrink * short)
        motion = (ahead - behind) / (2 * shrink * short) - camera[:, None]
        brightness, chroma = opponent(rgb.mT[:, :, None] / 255).squeeze(2).mT.split([1, 2], 2)
        indices = torch.arange(most_pieces, device=ends.device).repeat(len(ends), 1)
        blob_of = torch.searchsorted(ends[..., 0], indices, right=True, out_int32=True).clamp_(max=most_blobs - 1)
        places, areas = places / short, areas / short**2
        pieces = torch.cat([places, motion, brightness, self.CHROMA * chroma, areas, blob_of[..., None]], 2)

        moments = region_sums(torch.cat([areas, areas * places], 2).mT[:, :, None], blob_of[:, None], most_blobs)
        area, moment, _ = moments.split([1, 2, 3], 2)
        ranges, box = torch.cat([first, counts, low / short, high / short], 2)[:, :most_blobs].split([2, 4], 2)
        table = torch.cat([ranges, area, moment / area.clamp(min=1e-12), box], 2)
        return Detections(found["labels"], pieces, table, camera)
