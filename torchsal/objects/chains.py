"""From linked tracklets to the object of each track and piece, in every frame."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.tracks import as_pieces, as_tracks
from .association import Ends
from .pieces import Detections
from .tracklets import Passes

TRACE = 0.15  # A track that has less than this share of its area in a shared blob is hidden there.


class Chains(NamedTuple):
    """The objects that `n` tracklets make. Each goes by the index of its first tracklet, and `n` stands for none.

    Attributes:
        objects: `(T, 2 * K)` the object that each slot of `Passes` follows.
        trust: `(T, 2 * K)` the more, the nearer the frame is to the tracklet that says so. It is 0 for none.
        best: `(T, n + 1)` the slot that is trusted most for each object,
        seen: `(T, n + 1)` and whether there is any.
    """

    objects: Tensor
    trust: Tensor
    best: Tensor
    seen: Tensor


def _first_tracklets(previous: Tensor, longest: int) -> Tensor:
    """Follow the `(n,)` links to the `previous` tracklets, which are a first one's own index, to their end."""
    for _ in range(longest.bit_length()):
        previous = previous[previous]
    return previous


def _latest(frames: Tensor, slots: Tensor, indices: Tensor, shape: tuple[int, int], none: int) -> Tensor:
    """Write `indices` at their `frames` and `slots`, both from -1, and let each hold until the next in its slot."""
    rows, columns = shape[0] + 1, shape[1] + 1
    places = slots.add(frames, alpha=columns).add_(columns + 1)
    marks = indices.new_full([rows * columns], none).scatter_reduce_(0, places, indices, "amin").view(rows, columns)
    times = torch.arange(rows, device=marks.device)[:, None]
    return marks.gather(0, ((marks < none) * times).cummax(0)[0])[1:, 1:]


def chains_of(passes: Passes, ends: Ends, starts: Ends, following: Tensor, agreement: float = 1.0) -> Chains:
    """Let each track carry the object of the tracklet that it comes from, as far as that object's next tracklet.

    Args:
        passes: the tracks.
        ends: of `n` tracklets, of which the last `m` lie in these frames. A `slot` of -1 has no track.
        starts: of those `m`.
        following: as `Association` returns it.
        agreement: where the two passes have one object more than this many sizes apart, only the better one counts.
    """
    (frames, slots), count, earlier = passes.reach.shape, len(following), len(following) - len(starts.frame)
    indices, half = torch.arange(count + 1, device=following.device), slots // 2
    own, following = indices[:-1], (following + earlier).clamp_(max=count)
    previous = indices.scatter_reduce(0, following, own, "amin", include_self=False)[:-1]
    first = F.pad(_first_tracklets(previous, frames + 1), [0, 1], value=count)

    # For each tracklet and each direction: the frame that it ends in, and the farthest in which its track counts.
    start = F.pad(starts.frame, [earlier, 0], value=-1)
    until = torch.minimum(ends.reach, F.pad(start, [0, 1], value=frames)[following] - 1)
    since = torch.maximum(F.pad(starts.reach, [earlier, 0]), (ends.frame[previous] + 1) * (previous != own))
    limits = F.pad(torch.stack([start, ends.frame, since, until], 1), [0, 0, 0, 1], value=-1)

    ahead = _latest(start, ends.slot, own, (frames, half), count)
    behind = _latest(frames - 1 - ends.frame[earlier:], starts.slot - half, own[earlier:], (frames, half), count)
    tracklets = torch.cat([ahead, behind.flip(0)], 1)
    start, end, since, until = limits[tracklets].unbind(2)
    time, is_forward = torch.arange(frames, device=own.device)[:, None], torch.arange(slots, device=own.device) < half
    track = as_tracks(passes.tracks)
    shows = (track.shown > TRACE * track.area * (1 - track.alone)).squeeze(2)
    counts = torch.where(is_forward, time <= until, time >= since) & (tracklets < count) & shows
    remoteness = torch.where(is_forward, time - end, start - time).clamp_(0, 2 * frames)

    # Sorting by this key puts the nearest tracklet first, and the forward pass before the backward one.
    objects = torch.where(counts, first[tracklets], count)
    keys = remoteness * slots + torch.arange(slots, device=own.device)
    unseen = (2 * frames + 1) * slots
    least = keys.new_full([frames, count + 1], unseen).scatter_reduce_(1, objects, keys, "amin")
    best = least % slots
    winners = track.centre.gather(1, best.gather(1, objects)[..., None].expand(-1, -1, 2))
    counts &= (winners - track.centre).square_().sum(2) < agreement**2 * track.area[..., 0]
    return Chains(torch.where(counts, objects, count), counts / (2 + remoteness), best, least < unseen)


def label_pieces(found: Detections, passes: Passes, chains: Chains, standing: Tensor) -> Tensor:
    """Return the `(T, N)` object of each piece, or `n` for none.

    A blob goes to those of its objects that have the highest `standing`, `(n + 1,)`, if that is above 0. A piece gets
    the one of the pass that is surer, or else any of them.
    """
    none, owners = len(standing) - 1, passes.owners.flatten(1)
    blobs = as_pieces(found.pieces).blob.squeeze(2).long().repeat(1, 2)
    objects = F.pad(chains.objects, [0, 1], value=none).gather(1, owners)
    own = standing[objects]
    keys = own * (none + 1) + objects
    foremost = keys.new_zeros(found.blobs.shape[:2]).scatter_reduce_(1, blobs, keys, "amax").gather(1, blobs)
    counts = (own > 0) & (own == foremost // (none + 1))
    trust = F.pad(chains.trust, [0, 1]).gather(1, owners) * counts * (passes.fits.flatten(1) + 1e-9)
    sure, chosen = trust.view_as(passes.owners).max(1, keepdim=True)
    fallback = torch.where(foremost > none, foremost % (none + 1), none).chunk(2, 1)[0]
    return torch.where(sure.squeeze(1) > 0, objects.view_as(passes.owners).gather(1, chosen).squeeze(1), fallback)
