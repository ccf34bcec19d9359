"""Which tracks are parts of one object. Parts stay together for as long as both last, and move alike."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from .cell_assignment import CLAIM_FEATURES, TrackClaims
from .layers import mlp
from .tracklets import CONFIRMED_WEIGHT, first_rows, group_sums


class TrackPairs(NamedTuple):
    """`P` pairs of tracks, in each of which a parent has a claim on detections of a child of lower rank.

    Attributes:
        children: `(P,)` the tracks that may be parts. In a pair that is padding, child and parent are the same.
        parents: `(P,)` the tracks of which they may be parts.
        features: `(P, .)` the input of the score.
        stay_together: `(P,)` whether the parent claims all but a few of the child's detections, while both last.
        claim_pairs: `(T, D, k)` the pair to which each claim belongs.
    """

    children: Tensor
    parents: Tensor
    features: Tensor
    stay_together: Tensor
    claim_pairs: Tensor


def count_detections(claims: TrackClaims, tracks: Tensor, first: Tensor, last: Tensor) -> Tensor:
    """Count the detections of each of `(P,)` `tracks` from frame `first` to frame `last`, both included."""
    detected, length = claims.tracks[..., 0], len(claims.tracks)
    keys = detected * length + torch.arange(length, device=detected.device)[:, None]  # By track, and then by frame.
    keys = torch.where(claims.is_valid[..., 0], keys, -1).flatten().sort()[0]
    starts = tracks * length
    return torch.searchsorted(keys, starts + last, right=True) - torch.searchsorted(keys, starts + first)


class PartMerger(nn.Module):
    """Merges each track that is probably a part into its likeliest parent.

    A parent outranks its child, by having an id or else by its weight. So no fragment can tie two objects together.
    """

    THRESHOLD = 0.29  # The probability above which a track is a part. It is low, as split objects are commoner.
    MAX_FRAMES_APART = 10  # Tracks that are seen apart in this many frames are two objects, however long they touch.

    def __init__(self) -> None:
        super().__init__()
        self.score = mlp(CLAIM_FEATURES + 8, 48, 24, 1)

    def find_pairs(self, claims: TrackClaims, spans: Tensor, ranks: Tensor) -> TrackPairs:
        """Sum up the claims of each pair of tracks. `spans` is `(R, 2)`: each track's first and last frame."""
        count, claimed, ranks = len(spans), claims.tracks[..., :1], ranks[claims.tracks]
        is_counted = claims.is_valid & (ranks > ranks[..., :1]) & ~claims.is_extrapolated
        keys, claim_pairs = ((claimed * count + claims.tracks) * is_counted).unique(return_inverse=True)
        children, parents = keys // count, keys % count

        centre, log_size, _ = claims.templates.tensor_split([2, 4], 3)
        offsets = (centre - centre[:, :, :1]) / log_size.maximum(log_size[:, :, :1]).exp_()
        values = torch.cat([offsets, offsets.square(), claims.features, is_counted[..., None]], 3)
        sums = group_sums(values.flatten(0, 2), claim_pairs.masked_fill(~is_counted, -1).flatten(), len(keys))
        offset, squared_offset, features = (sums[:, :-1] / sums[:, -1:].clamp(min=1)).tensor_split([2, 4], 1)
        deviation = (squared_offset - offset.square()).clamp_(min=0).sqrt_()

        (first, last), (parent_first, parent_last) = spans[children].T, spans[parents].T
        overlap = torch.minimum(last, parent_last) - torch.maximum(first, parent_first) + 1
        together, length = sums[:, -1], last - first + 1
        apart = count_detections(claims, children, parent_first, parent_last) - together
        durations = torch.stack([together, apart, overlap, length, first - parent_first, parent_last - last], 1)
        features = torch.cat([features, 10 * deviation, durations.asinh_() / 2], 1)
        return TrackPairs(children, parents, features, apart < together.clamp(max=self.MAX_FRAMES_APART), claim_pairs)

    def log_odds(self, pairs: TrackPairs) -> Tensor:
        return self.score(pairs.features)[:, 0]

    def is_part(self, pairs: TrackPairs, chances: Tensor, count: int) -> Tensor:
        """Return which of `count` tracks are parts. A track's `chances` add up, as it may hold bits of two objects."""
        return group_sums(chances[:, None], pairs.children, count)[:, 0] > self.THRESHOLD

    def forward(self, claims: TrackClaims, spans: Tensor, weights: Tensor, has_id: Tensor) -> Tensor:
        """Return `(R,)`: for each track, the highest ranking track of its object. One that `has_id` is no part."""
        pairs, count = self.find_pairs(claims, spans, weights.masked_fill(has_id, torch.inf)), len(spans)
        chances = self.log_odds(pairs).sigmoid_() * pairs.stay_together
        # A confirmed track joins no parent that is a part itself: it might be far from that object at other times.
        chances *= ~self.is_part(pairs, chances, count)[pairs.parents] | (weights[pairs.children] < CONFIRMED_WEIGHT)
        best = chances.new_zeros(count).scatter_reduce_(0, pairs.children, chances, "amax")
        best.masked_fill_(~self.is_part(pairs, chances, count), -1)
        chosen = torch.where(chances == best[pairs.children], pairs.parents, -1)
        tracks = torch.arange(count, device=spans.device)
        parents = torch.full_like(tracks, -1).scatter_reduce_(0, pairs.children, chosen, "amax")
        return first_rows(torch.where(parents < 0, tracks, parents), len(claims.tracks) + 8)
