"""Which tracks are parts of one object. Parts stay together for as long as both last, and move alike."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from .layers import perceptron
from .sharing import FEATURES, TrackClaims
from .tracklets import FIRM, chain_sums, first_rows


class TrackPairs(NamedTuple):
    """`P` pairs of tracks, of which the greater has a claim on some of the lesser's detections.

    Attributes:
        lesser: `(P,)`. That of a pair which is padding is its own `greater` one.
        greater: `(P,)`.
        features: `(P, .)` what the score reads.
        stays: `(P,)` whether it has that claim on all but a few of them, while both last.
        of_claims: `(T, D, k)` the pair of each claim.
    """

    lesser: Tensor
    greater: Tensor
    features: Tensor
    stays: Tensor
    of_claims: Tensor


def detections_within(claims: TrackClaims, tracks: Tensor, first: Tensor, last: Tensor) -> Tensor:
    """Count the detections of each of `(P,)` `tracks` from its `first` frame to its `last`, both included."""
    own, frames = claims.tracks[..., 0], len(claims.tracks)
    keys = own * frames + torch.arange(frames, device=own.device)[:, None]  # By track, and then by frame.
    keys = torch.where(claims.is_there[..., 0], keys, -1).flatten().sort()[0]
    starts = tracks * frames
    return torch.searchsorted(keys, starts + last, right=True) - torch.searchsorted(keys, starts + first)


class PartMerger(nn.Module):
    """Joins each track to the greater one of which it is most likely a part, if that is likely.

    A track is the greater for having an id, and else for its weight. So no fragment can tie two objects together.
    """

    LIKELY = 0.29  # The chance that a part must pass. One object with two ids is the commoner mistake.
    MOST_APART = 10  # Two that are seen apart in so many frames are two objects, however long they stay together.

    def __init__(self) -> None:
        super().__init__()
        self.score = perceptron(FEATURES + 8, 48, 24, 1)

    def pairs(self, claims: TrackClaims, spans: Tensor, ranks: Tensor) -> TrackPairs:
        """Sum up the claims of each pair of tracks. `spans` is `(R, 2)`: each track's first and last frame."""
        count, own, ranks = len(spans), claims.tracks[..., :1], ranks[claims.tracks]
        counts = claims.is_there & (ranks > ranks[..., :1]) & ~claims.is_carried
        keys, of_claims = ((own * count + claims.tracks) * counts).unique(return_inverse=True)
        lesser, greater = keys // count, keys % count

        centre, log_size, _ = claims.models.tensor_split([2, 4], 3)
        offsets = (centre - centre[:, :, :1]) / log_size.maximum(log_size[:, :, :1]).exp_()
        values = torch.cat([offsets, offsets.square(), claims.features, counts[..., None]], 3)
        sums = chain_sums(values.flatten(0, 2), of_claims.masked_fill(~counts, -1).flatten(), len(keys))
        together = sums[:, -1:]
        offset, square, features = (sums[:, :-1] / together.clamp(min=1)).tensor_split([2, 4], 1)
        spread = (square - offset.square()).clamp_(min=0).sqrt_()

        (first, last), (other_first, other_last) = spans[lesser].T, spans[greater].T
        both = torch.minimum(last, other_last) - torch.maximum(first, other_first) + 1
        near, length = together[:, 0], last - first + 1
        apart = detections_within(claims, lesser, other_first, other_last) - near
        frames = torch.stack([near, apart, both, length, first - other_first, other_last - last], 1)
        features = torch.cat([features, 10 * spread, frames.asinh_() / 2], 1)
        return TrackPairs(lesser, greater, features, apart < near.clamp(max=self.MOST_APART), of_claims)

    def log_odds(self, pairs: TrackPairs) -> Tensor:
        return self.score(pairs.features)[:, 0]

    def are_parts(self, pairs: TrackPairs, chances: Tensor, count: int) -> Tensor:
        """Return which of `count` tracks are parts. Its `chances` add up, since one may hold two that overlap."""
        return chain_sums(chances[:, None], pairs.lesser, count)[:, 0] > self.LIKELY

    def forward(self, claims: TrackClaims, spans: Tensor, weights: Tensor, has_id: Tensor) -> Tensor:
        """Return the `(R,)` greatest track of each track's object. One that `has_id` stays an object of its own."""
        pairs = self.pairs(claims, spans, weights.masked_fill(has_id, torch.inf))
        chances = self.log_odds(pairs).sigmoid_() * pairs.stays
        own = torch.arange(len(spans), device=spans.device)
        # A firm track joins none that is a part itself: it might be far from that one's whole at another time.
        chances *= ~self.are_parts(pairs, chances, len(own))[pairs.greater] | (weights[pairs.lesser] < FIRM)
        best = chances.new_zeros(len(own)).scatter_reduce_(0, pairs.lesser, chances, "amax")
        best.masked_fill_(~self.are_parts(pairs, chances, len(own)), -1)
        chosen = torch.where(chances == best[pairs.lesser], pairs.greater, -1)
        wholes = torch.full_like(own, -1).scatter_reduce_(0, pairs.lesser, chosen, "amax")
        return first_rows(torch.where(wholes < 0, own, wholes), len(claims.tracks) + 8)
