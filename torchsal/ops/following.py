"""Following objects from frame to frame: the one pass of the identities that cannot take all frames at once."""

from typing import NamedTuple

import torch
from torch import Tensor

from .dispatch import operator
from .signature import Limit, floats
from .templates import learned, match, view_of
from .tracks import (
    BLOB_FIELDS,
    PIECE_FIELDS,
    TRACK_FIELDS,
    Blobs,
    FollowSettings,
    Pieces,
    Tracks,
    as_blobs,
    as_pieces,
    as_tracks,
)

ROUNDS = 3  # Of the search for each track's place.


class _Parting(NamedTuple):
    """For each of `K` tracks, as `(K, 1)`: its largest blob, the one that `leaves` it or -1, and its new counters."""

    main: Tensor
    leaves: Tensor
    parting: Tensor
    share: Tensor


def _gaps(s: FollowSettings, tracks: Tracks, blobs: Blobs) -> Tensor:
    """Return the `(B, K)` distances between the blobs' boxes and the templates, in sizes of the track."""
    outside = torch.maximum(blobs.low[:, None] - tracks.centre, tracks.centre - blobs.high[:, None])
    across, down = (outside - s.span * tracks.spread).unbind(2)
    return torch.maximum(across, s.upright * down).clamp(min=0) / tracks.area.T.sqrt()


def _located(s: FollowSettings, tracks: Tracks, pieces: Pieces, wanted: Tensor) -> Tracks:
    """Move the templates onto the pieces by expectation maximisation, in which the tracks compete for each piece."""
    for rounds_left in reversed(range(ROUNDS)):
        found = match(s, tracks, pieces, wanted, rounds_left)
        weights = pieces.area / (s.stray + found.fit.sum(1, keepdim=True))
        mass = found.fit.T @ weights + s.inertia * tracks.area
        tracks = tracks._replace(
            centre=tracks.centre + (weights[..., None] * found.pull).sum(0) / mass.clamp(min=1e-30)
        )
    return tracks


def _claims(s: FollowSettings, tracks: Tracks, blobs: Blobs, covered: Tensor) -> Tensor:
    """Return `(B, K)` bool, which tracks share out each blob, given the area of it that each has `covered`."""
    slots = torch.arange(len(tracks.area), device=covered.device)
    claims = covered > s.claim * torch.minimum(blobs.area, tracks.area.T)

    way = (blobs.centre[:, None] - tracks.centre).norm(dim=2) / torch.maximum(blobs.area, tracks.area.T).sqrt()
    leaps = way + (blobs.area / tracks.area.T).log().abs() / 2
    costs = torch.where(claims.any(0), _gaps(s, tracks, blobs) / s.beside, leaps / s.jump)
    least, adopter = costs.masked_fill(tracks.age.T <= 0, torch.inf).min(1, keepdim=True)
    claims = claims | ((adopter == slots) & (least < 1) & (blobs.area > 0) & ~claims.any(1, keepdim=True))

    strength = torch.where(claims, (tracks.area * tracks.clear.clamp(max=s.confirmed)).T, -1)
    proven = (tracks.clear >= s.confirmed) & (tracks.crowded < s.rejoined * tracks.clear)
    return claims & (proven.T | (strength.argmax(1, keepdim=True) == slots))


def _parting(s: FollowSettings, tracks: Tracks, blobs: Blobs, claims: Tensor, alone: Tensor) -> _Parting:
    """Find each track's largest blob, and the largest other one that looks like an object of its own."""
    main_index = (claims * blobs.area).argmax(0)
    main = Blobs(*(field[main_index] for field in blobs))
    gaps = torch.maximum(blobs.low[:, None] - main.high, main.low - blobs.high[:, None])
    far = torch.maximum(gaps[..., 0], s.upright * gaps[..., 1]) > s.far * torch.maximum(tracks.area, main.area).T.sqrt()
    shared = torch.minimum(blobs.high[:, 1:], main.high[:, 1]) - torch.maximum(blobs.low[:, 1:], main.low[:, 1])
    taller = torch.maximum((blobs.high - blobs.low)[:, 1:], (main.high - main.low)[:, 1])
    sizeable = (blobs.area > s.peer * main.area.T) & (blobs.area + main.area.T > s.kept * tracks.area.T)
    is_main = torch.arange(len(claims), device=claims.device)[:, None] == main_index
    own = claims & (claims.sum(1, keepdim=True) == 1) & ~is_main
    candidates = own & (far | (alone.T & sizeable & (shared > s.level * taller)))

    other_index, exists = (candidates * blobs.area).argmax(0), candidates.any(0)[:, None]
    other = Blobs(*(field[other_index] for field in blobs))
    share = torch.where(other.centre[:, :1] < main.centre[:, :1], other.area, main.area) / (main.area + other.area)
    width = (torch.maximum(main.high, other.high) - torch.minimum(main.low, other.low))[:, :1]
    # The two ends of a thing behind a post trade area as fast as the thing passes it.
    passed, traded = tracks.velocity[:, :1] * tracks.parting / width, tracks.share - share
    steady = (tracks.parting > 0) & (traded.abs() < s.trade) & (traded * passed <= passed.square() / 2)
    progress = exists * torch.where(far.gather(0, other_index[None]).T, s.lasting, steady * tracks.parting + 1)
    leaves = torch.where(progress >= s.lasting, other_index[:, None], -1)
    share = torch.where(exists, torch.where(steady, tracks.share, share), 0)
    return _Parting(main_index[:, None], leaves, progress * (leaves < 0), share)


def _updated(
    s: FollowSettings, last: Tracks, found: Tracks, pieces: Pieces, blobs: Blobs, claims: Tensor, owners: Tensor
) -> tuple[Tracks, Tensor]:
    """Return the tracks that were `found` after this frame, and the `(K, 1)` blob that leaves each, or -1."""
    unrivalled = ~(claims & (claims.sum(1, keepdim=True) > 1)).any(0)[:, None]
    parting = _parting(s, last, blobs, claims, unrivalled)
    slots = torch.arange(len(last.age), device=owners.device)[:, None]
    owned = ((owners == slots) & (parting.leaves != pieces.blob.T)) * pieces.area.T
    view = view_of(pieces, owned)
    alone = unrivalled & (view.area > 0)
    renewed = alone & (parting.leaves >= 0) & (blobs.area[parting.leaves, 0] > s.peer * view.area)
    whole = renewed | (alone & (view.area > s.whole * last.area))
    novelty = 1 / (last.clear + 1)
    rate = torch.where(renewed, 1, novelty.clamp(min=s.learning))
    cover, colours = learned(s, last, pieces, owned, view, rate * whole)

    leapt = _gaps(s, found, blobs).T.gather(1, parting.main) >= s.beside
    centre = torch.where(whole | (alone & leapt), view.centre, found.centre)
    visible = (view.area / last.area).clamp(max=1)
    gain = ~renewed * novelty.clamp(min=s.steadiness) * visible.square()
    growth = torch.where(renewed | (view.area > last.area), rate, s.shrinking)
    clear = last.clear + alone
    missed = ~(alone | (visible > s.hidden)) * (last.missed + torch.where(claims.any(0)[:, None], 1, 4))
    ends = (view.area <= 0) & (missed >= (2 * clear).clamp(max=s.patience))
    return Tracks(
        centre=centre,
        velocity=last.velocity + gain * (centre - last.centre - last.velocity),
        spread=torch.lerp(last.spread, view.spread, whole * rate.clamp(min=0.5)),
        area=torch.lerp(last.area, view.area, alone * growth),
        age=~ends * (last.age + 1),
        clear=clear,
        crowded=~alone * (last.crowded + 1),
        missed=missed,
        parting=parting.parting,
        share=parting.share,
        shown=view.area,
        alone=alone.to(centre.dtype),
        cover=cover,
        colours=colours,
    ), parting.leaves


def _begun(s: FollowSettings, last: Tracks, pieces: Pieces, owned: Tensor) -> Tracks:
    """Return a new track for each slot, from the `(K, N)` areas that it `owned`."""
    view, one, zero = view_of(pieces, owned), torch.ones_like(last.age), torch.zeros_like(last.age)
    cover, colours = learned(s, last, pieces, owned, view, one)
    return Tracks(
        centre=view.centre,
        velocity=view.motion,
        spread=view.spread,
        area=view.area,
        age=one,
        clear=one,
        crowded=zero,
        missed=zero,
        parting=zero,
        share=zero,
        shown=view.area,
        alone=one,
        cover=cover,
        colours=colours,
    )


def _step(s: FollowSettings, table: Tensor, pieces: Pieces, blobs: Blobs) -> tuple[Tensor, Tensor, Tensor]:
    last, blob_of, there = as_tracks(table), pieces.blob[:, 0].long(), pieces.area > 0
    live, blob_indices = last.age > 0, torch.arange(len(blobs.area), device=table.device)[:, None]
    expected = last._replace(centre=last.centre + last.velocity, shown=0 * last.shown, alone=0 * last.alone)
    near = (live.T & (blobs.area > 0) & (_gaps(s, expected, blobs) < s.beside))[blob_of] & there
    found = _located(s, expected, pieces, near)

    covered = ((blob_of == blob_indices) * pieces.area.T) @ match(s, found, pieces, near, 0).cover
    claims = _claims(s, found, blobs, covered)
    allowed = claims[blob_of] & there
    away = ((pieces.place[:, None] - found.centre) / found.spread).square().sum(2)
    holds = (match(s, found, pieces, allowed, 0).fit + s.stray) / (1 + away / s.compact) ** 4
    fits, owners = holds.masked_fill(~allowed, -1).max(1)
    owners = owners.masked_fill(fits < 0, -1)
    updated, leaving = _updated(s, last, found, pieces, blobs, claims, owners)

    # Each blob that is left without a track takes the next free slot.
    unclaimed = (blobs.area > 0) & (~claims.any(1, keepdim=True) | (blob_indices == leaving.T).any(1, keepdim=True))
    taken = (unclaimed & ~live.T & (unclaimed.cumsum(0) == (~live).cumsum(0).T))[blob_of] & there
    orphaned = (unclaimed[blob_of] & there)[:, 0]
    owners = torch.where(orphaned, torch.where(taken.any(1), taken.byte().argmax(1), -1), owners)
    begun = _begun(s, last, pieces, (taken * pieces.area).T)
    table = torch.where(live, torch.cat(updated, 1), torch.cat(expected, 1))
    return torch.where(begun.area > 0, torch.cat(begun, 1), table), owners.int(), fits.clamp(min=0) * ~orphaned


def _fake(pieces: Tensor, blobs: Tensor, tracks: Tensor, settings: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    each_piece = pieces.shape[:3]
    followed = pieces.new_empty(*pieces.shape[:2], *tracks.shape[1:])
    return followed, pieces.new_empty(each_piece, dtype=torch.int32), pieces.new_empty(each_piece)


@torch.no_grad()
def follow_reference(pieces: Tensor, blobs: Tensor, tracks: Tensor, settings: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    outputs, named = _fake(pieces, blobs, tracks, settings), FollowSettings(*settings.tolist())
    for sequence, table in enumerate(tracks):
        for frame in range(pieces.shape[1]):
            results = _step(named, table, as_pieces(pieces[sequence, frame]), as_blobs(blobs[sequence, frame]))
            for output, result in zip(outputs, results, strict=True):
                output[sequence, frame] = result
            table = results[0]
    return outputs


def _exactly(count: int) -> Limit:
    return Limit(count, count)


@operator(
    follow_reference,
    _fake,
    has_gradient=False,
    pieces=floats("S T N piece_fields"),
    blobs=floats("S T B blob_fields"),
    tracks=floats("S K track_fields"),
    settings=floats("numbers"),
    piece_fields=_exactly(sum(PIECE_FIELDS)),
    blob_fields=_exactly(sum(BLOB_FIELDS)),
    track_fields=_exactly(sum(TRACK_FIELDS)),
    numbers=_exactly(len(FollowSettings._fields)),
    B=Limit(1),
    K=Limit(1),
)
def follow(pieces: Tensor, blobs: Tensor, tracks: Tensor, settings: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Follow objects through `S` sequences of `T` frames, by their templates. It has no gradient.

    In each frame the tracks move to where they fit, claim the blobs that they cover, and share out the pieces of
    those. A track that has its blobs to itself learns from them. A blob that is left over begins a track.

    Args:
        pieces: `(S, T, N, .)` as in `Pieces`.
        blobs: `(S, T, B, .)` as in `Blobs`.
        tracks: `(S, K, .)` as in `Tracks`, before the first frame. Zeros are free slots.
        settings: the numbers of a `FollowSettings`.

    Returns:
        The `(S, T, K, .)` tracks after each frame, each piece's `(S, T, N)` int32 slot or -1, and its fit to that.
    """
    return torch.ops.torchsal.follow(pieces, blobs, tracks, settings)
