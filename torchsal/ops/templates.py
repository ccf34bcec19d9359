"""Matching one frame's pieces to the templates of tracks, and learning those. See `follow`."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from .tracks import CELLS, COLOURS, COLUMNS, ROWS, FollowSettings, Pieces, Tracks


class TemplateMatch(NamedTuple):
    """`N` pieces against `K` tracks.

    Attributes:
        cover: `(N, K)` how far the template covers the piece.
        fit: `(N, K)` the same, as far as their colours and motion agree.
        pull: `(N, K, 2)` the shift of the track that would fit better, times that fit.
    """

    cover: Tensor
    fit: Tensor
    pull: Tensor


class TrackView(NamedTuple):
    """Each track's pieces as a whole: their `(K, 1)` area, and their `(K, 2)` centre, spread and mean motion."""

    area: Tensor
    centre: Tensor
    spread: Tensor
    motion: Tensor


def _cell_places(like: Tensor) -> tuple[Tensor, Tensor]:
    """Return the `(CELLS, 2)` x and y of a template's cells from its middle, and the counts of columns and rows."""
    counts = like.new_tensor([COLUMNS, ROWS])
    cells = torch.arange(CELLS, device=like.device)
    return torch.stack([cells // ROWS, cells % ROWS], 1) - (counts - 1) / 2, counts


def match(settings: FollowSettings, tracks: Tracks, pieces: Pieces, wanted: Tensor, rounds_left: int) -> TemplateMatch:
    """Match the pairs that are `wanted`, `(N, K)` bool. The others get zeros."""
    pairs = wanted.nonzero(as_tuple=True)
    piece, track = Pieces(*(field[pairs[0]] for field in pieces)), Tracks(*(field[pairs[1]] for field in tracks))
    places, counts = _cell_places(piece.place)
    cell = (2 * settings.span * track.spread / counts)[:, None]
    variance = (settings.blur * cell).square() + (settings.reach * rounds_left) ** 2 * track.area[:, None]
    offsets = (piece.place - track.centre)[:, None] - places * cell
    weights = cell / (2 * math.pi * variance).sqrt() / (1 + offsets.square() / (8 * variance)) ** 4
    cover = weights.prod(2) * track.cover
    unlike = (piece.colour[..., None] - track.colours.view(-1, COLOURS, CELLS)).square().sum(1)
    astray = (piece.motion - track.velocity).square().sum(1, keepdim=True)
    along = settings.motion_floor + (1 - settings.motion_floor) / (1 + astray / settings.motion**2)
    fit = along * cover / (1 + unlike / settings.colour**2).square()
    sums = cover.sum(1), fit.sum(1), (fit[..., None] * offsets).sum(1)
    return TemplateMatch(*(one.new_zeros(*wanted.shape, *one.shape[1:]).index_put(pairs, one) for one in sums))


def view_of(pieces: Pieces, owned: Tensor) -> TrackView:
    """`owned` is `(K, N)`: the area that each track has of each piece."""
    area = owned.sum(1, keepdim=True)
    shares = owned / area.clamp(min=1e-12)
    centre = shares @ pieces.place
    squares = (pieces.place - centre[:, None]).square() + pieces.area / 12
    return TrackView(area, centre, (shares[..., None] * squares).sum(1).clamp(min=1e-12).sqrt(), shares @ pieces.motion)


def learned(
    settings: FollowSettings, tracks: Tracks, pieces: Pieces, owned: Tensor, view: TrackView, rate: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the `cover` and `colours` of the templates, each moved towards its view by its `(K, 1)` rate."""
    track, piece = (owned * rate).nonzero(as_tuple=True)
    places, counts = _cell_places(owned)
    cell = 2 * settings.span * view.spread / counts
    within = ((pieces.place[piece] - view.centre[track]) / cell[track])[:, None] - places
    weights = (1 - within.abs()).clamp(min=0).prod(2) * (pieces.area[piece] * (rate / cell.prod(1, True))[track])
    members = (torch.arange(len(owned), device=owned.device)[:, None] == track).to(owned.dtype)
    kept = (1 - rate) * tracks.cover
    cover = kept + members @ weights
    added = members @ (pieces.colour[piece, :, None] * weights[:, None]).flatten(1)
    colours = (kept.repeat(1, COLOURS) * tracks.colours + added) / cover.clamp(min=1e-6).repeat(1, COLOURS)
    return cover, torch.where(rate > 0, colours, tracks.colours)
