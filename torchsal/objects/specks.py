"""Telling objects from specks, by what each has shown so far."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.tracks import as_pieces, as_tracks
from ..runtime.stage import Stage
from .chains import Chains, label_pieces
from .pieces import Detections
from .tracklets import Passes

NEVER = -(2**30)  # The frame of a row that is padding.


class Tally(NamedTuple):
    """What each of `n` objects has shown so far.

    Attributes:
        sums: `(n, 5)` the frames in which it was on its own, all that showed it, its area in those, and the x and y
            of the way that it has come.
        side: `(n,)` the longest side of its box.
        first: `(n,)` the first frame that showed it,
        last: `(n,)` and the latest.
    """

    sums: Tensor
    side: Tensor
    first: Tensor
    last: Tensor


class SpeckFilter(Stage):
    """Add up what each chain shows, and judge it by that.

    Args:
        min_size: the length, in short sides, that a side of an object's box must reach.
        min_frames: the frames that it must last, from its first to its last.
    """

    LEAST_ALONE = 6  # What is on its own in fewer frames is a speck, or a part of something else,
    LEAST_TOTAL = 0.02  # unless its areas add up to this. It then gets the blobs that no surer object has.
    WON = 0.25  # Those must come to this share of what its track has, or it only rides on another object.
    LEAST_AREA = 1e-4  # What has under this mean area, which is six pixels at the working size, is a speck too.
    SMALL = 0.1  # So is what has under this share of the largest object's area,
    WAY = 3.0  # and has not come this many times its size.
    SIZEABLE = 0.01  # With this area, a thing is an object however brief and still it is.

    def __init__(self, min_size: float = 0.0, min_frames: int = 0) -> None:
        super().__init__()
        self.min_size, self.min_frames = min_size, min_frames

    def tallies(
        self, known: Tally, found: Detections, passes: Passes, chains: Chains, alone: Tensor, due: int
    ) -> tuple[Tally, Tally]:
        """Add to what is `known` what all frames show of each object, and what the first `due` show."""
        count, slots = chains.seen.shape[1], passes.slots
        rows = passes.tracks.gather(1, chains.best[..., None].expand(-1, -1, passes.tracks.shape[2]))
        track, seen = as_tracks(rows), chains.seen[..., None]
        way = torch.where(chains.best[..., None] < slots, track.velocity, -track.velocity)
        alone = F.pad(alone.float(), [0, slots]).gather(1, chains.best)[..., None]
        sums = torch.cat([alone, seen, track.shown, way], 2) * seen
        sides = self.sides(found, passes, chains) if self.min_size > 0 else sums.new_zeros(1, count)
        time = torch.arange(len(seen), device=seen.device)[:, None]
        first, last = torch.where(chains.seen, time, -NEVER), torch.where(chains.seen, time, NEVER)
        more = count - len(known.first)
        earlier = Tally(
            F.pad(known.sums, [0, 0, 0, more]),
            F.pad(known.side, [0, more]),
            F.pad(known.first, [0, more], value=-NEVER),
            F.pad(known.last, [0, more], value=NEVER),
        )

        def added(sums: Tensor, sides: Tensor, first: Tensor, last: Tensor) -> Tally:
            return Tally(
                earlier.sums + sums.sum(0),
                torch.maximum(earlier.side, sides.amax(0)),
                torch.minimum(earlier.first, first.amin(0)),
                torch.maximum(earlier.last, last.amax(0)),
            )

        whole = added(sums, sides, first, last)
        return whole, whole if due == len(seen) else added(sums[:due], sides[:due], first[:due], last[:due])

    def sides(self, found: Detections, passes: Passes, chains: Chains) -> Tensor:
        """Return the `(T, n + 1)` longer side of each object's box."""
        frames, count = chains.seen.shape
        labels = label_pieces(found, passes, chains, chains.best.new_ones(count))
        piece = as_pieces(found.pieces)
        corners = torch.cat([piece.place, -piece.place], 2) + piece.area.sqrt() / 2
        labels = torch.where(piece.area > 0, labels[..., None], count - 1).expand_as(corners)
        outermost = corners.new_full([frames, count, 4], NEVER).scatter_reduce_(1, labels, corners, "amax")
        return torch.add(*outermost.chunk(2, 2)).amax(2).clamp_(min=0)

    def forward(self, tally: Tally, ids: Tensor, enough: int) -> Tensor:
        """Return for each chain 2 if it is an object, 1 if it may be one, and else 0.

        One that has an id stays an object. `enough` is as in `Identities`.
        """
        alone, seen, total, right, down = tally.sums.unbind(1)
        area = total / seen.clamp(min=1)
        lasting, sizeable = alone >= min(enough, self.LEAST_ALONE), area > self.SIZEABLE
        goes = torch.hypot(right, down) > self.WAY * area.sqrt()
        stands_out = (goes | (area > self.SMALL * (area * lasting)[:-1].max())) & (area > self.LEAST_AREA)
        wanted = (tally.side >= self.min_size) & (tally.last - tally.first >= self.min_frames - 1)
        counts = (ids > 0) | (wanted & (sizeable | (stands_out & (lasting | (total > self.LEAST_TOTAL)))))
        return F.pad((counts * (1 + lasting))[:-1], [0, 1])

    def confirmed(self, standing: Tensor, tally: Tally, found: Detections, labels: Tensor) -> Tensor:
        """Return whether each chain is an object, now that the pieces have their `labels`."""
        unit = 2**24  # Integers give the same sum in any order.
        areas = (as_pieces(found.pieces).area * unit).long()
        won = torch.zeros_like(standing).index_add_(0, labels.flatten(), areas.flatten())
        return standing + (won > self.WON * unit * tally.sums[:, 2]) > 1
