"""Following the pieces both ways in time, and finding the spans in which an object is plainly on its own."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.following import follow
from ..ops.tracks import BEFORE_TEMPLATE, FollowSettings, as_blobs, as_pieces, as_tracks
from ..runtime.stage import Stage
from .pieces import Detections


class Passes(NamedTuple):
    """`T` frames, followed forwards and backwards. The first `K` slots are the forward pass's, and `K` more follow.

    A forward track knows what went into a crowd, and a backward track what will come out of it. Places are on the
    ground: the camera's motion since the frame before the first is taken off.

    Attributes:
        followed: `(2, T, K, .)` as `follow` returns it, so the backward pass's frames are reversed.
        tracks: `(T, 2 * K, .)` the same without the templates, both in the order of time.
        owners: `(T, 2, N)` each piece's slot in each pass. One without any has `2 * K`.
        fits: `(T, 2, N)` how well it fits that.
        reach: `(T, 2 * K)` the farthest frame, in its own direction, in which the slot's track is seen.
        origin: `(T, 2)` where the ground's origin lies on the screen.
    """

    followed: Tensor
    tracks: Tensor
    owners: Tensor
    fits: Tensor
    reach: Tensor
    origin: Tensor

    @property
    def slots(self) -> int:
        """`K`."""
        return self.followed.shape[2]


class Tracklets(NamedTuple):
    """`S` runs of frames in which both passes give one object the same blobs, and no other object a share of them.

    Attributes:
        start: `(S,)` the first frame.
        end: `(S,)` the last.
        forward: `(S,)` its slot in the forward pass.
        backward: `(S,)` its slot in the backward pass, counted from `K`.
        alone: `(T, K)` bool, the forward slots that are in a tracklet.
    """

    start: Tensor
    end: Tensor
    forward: Tensor
    backward: Tensor
    alone: Tensor


def _side_by_side(values: Tensor) -> Tensor:
    """Turn the `(2, T, K, ...)` values of the two passes into `(T, 2 * K, ...)`, in the order of time."""
    forward, backward = values.unbind(0)
    return torch.cat([forward, backward.flip(0)], 1)


class Following(Stage):
    """Run `ops.follow` in both directions.

    Args:
        settings: in place of the defaults.
    """

    SPARE_SLOTS = 8  # Beyond two for each blob, for tracks that are hidden or share a blob.
    SAME_AREA = 0.7  # Two tracks have the same blobs if the lesser area is this share of the greater.
    MOST_TRACKLETS = 2048  # Any two are compared. The shortest of any more only pass their tracks on.

    settings: Tensor

    def __init__(self, settings: FollowSettings | None = None) -> None:
        super().__init__()
        self.register_buffer("settings", torch.tensor(settings or FollowSettings(), dtype=torch.float32), False)

    def forward(self, found: Detections, tracks: Tensor) -> Passes:
        """`tracks` are the `(k, .)` slots of the forward pass before the first frame."""
        count, origin = len(found.camera), found.camera.cumsum(0)
        place, motion, *others = as_pieces(found.pieces)
        first, pieces, area, *places = as_blobs(found.blobs)
        shift = origin[:, None]
        place, blobs = place - shift, torch.cat([first, pieces, area, *(one - shift for one in places)], 2)
        both = [torch.cat([place, motion, *others], 2), torch.cat([place, -motion, *others], 2).flip(0)]
        slots = max(2 * blobs.shape[1] + self.SPARE_SLOTS, len(tracks))
        before = F.pad(tracks, [0, 0, 0, 2 * slots - len(tracks)]).view(2, slots, -1)
        followed, owners, fits = follow(torch.stack(both), torch.stack([blobs, blobs.flip(0)]), before, self.settings)

        heads = followed[..., :BEFORE_TEMPLATE]
        own, frames = as_tracks(heads), torch.arange(count, device=heads.device).view(-1, 1, 1)
        seen = torch.where(own.shown > 0, frames, -1).cummax(1)[0]
        ended = torch.where(own.age > 0, count - 1, frames).flip(1).cummin(1)[0].flip(1)
        forward, backward = seen.gather(1, ended).squeeze(3).unbind(0)
        reach = torch.cat([forward, count - 1 - backward.flip(0)], 1)
        offsets = torch.arange(0, 2 * slots, slots, device=heads.device).view(2, 1, 1)
        owners = torch.where(owners >= 0, owners + offsets, 2 * slots)
        owners, fits = (_side_by_side(one[:, :, None]) for one in (owners, fits))
        return Passes(followed, _side_by_side(heads), owners, fits, reach, origin)

    def tracklets(self, passes: Passes) -> Tracklets:
        slots, (forward, backward) = passes.slots, passes.owners.unbind(1)
        own = as_tracks(passes.tracks)
        shown = (own.shown * own.alone).squeeze(2)
        mates = forward.new_full([len(forward), 2 * slots + 1], 2 * slots - 1)
        mates = mates.scatter_reduce_(1, forward, backward, "amin")[:, :slots]
        ahead, behind = shown[:, :slots], shown.gather(1, mates)
        alone = torch.minimum(ahead, behind) > self.SAME_AREA * torch.maximum(ahead, behind)

        # Where neither track comes from a tracklet, the forward pass is believed, or the object would get no id.
        time = torch.arange(len(mates), device=mates.device)[:, None]
        mated = torch.zeros_like(shown, dtype=torch.long).scatter_add_(1, mates, alone.long())[:, slots:] > 0
        latest = torch.where(torch.cat([alone, mated.flip(0)], 1), time, -(2**30)).cummax(0)[0]
        since_ahead, since_behind = (time - latest).chunk(2, 1)
        vouched = torch.cat([since_ahead, since_behind.flip(0)], 1) < own.age.squeeze(2)
        is_new = own.age[:, :slots, 0] <= time + 1
        alone |= (ahead > 0) & is_new & ~(vouched[:, :slots] | vouched.gather(1, mates))

        # Each slot's frames in a row, with one between two slots. A run begins and ends where the mate changes.
        runs = F.pad((mates * alone).T, [1, 1])
        inner, changes = runs[:, 1:-1] > 0, runs.diff() != 0
        starts, ends = (inner & changes[:, :-1]).flatten(), (inner & changes[:, 1:]).flatten()
        first = starts.nonzero().squeeze(1)
        last = ends.nonzero_static(size=len(first)).squeeze(1)
        if len(first) > self.MOST_TRACKLETS:
            longest = (last - first).argsort(descending=True, stable=True)[: self.MOST_TRACKLETS].sort()[0]
            first, last = first[longest], last[longest]
        slot, start = first // len(mates), first % len(mates)
        return Tracklets(start, last % len(mates), slot, mates[start, slot], alone)
