"""Which detection continues which, by linear assignment on a fitted score."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ...ops import assign, distances, relations, topology_cost
from ...ops.track_states import RELATIONS, as_state
from .layers import mlp
from .tracklets import CONFIRMED_WEIGHT, DECAY_RATES, NEIGHBOURS, TrackRows, average_states, first_rows, last_rows

MATCHED_NEIGHBOURS = 3
"""How many of an object's nearest neighbours are looked for among the neighbours of its successor."""


class LinkCandidates(NamedTuple):
    """For each of `(B, n)` ends of tracklets, `k` starts of tracklets that may continue it.

    Attributes:
        columns: `(B, n, k)` each candidate's index among the `n` starts.
        end_rows: `(B, n, k)` the row of the end.
        start_rows: `(B, n, k)` the row of the start.
        is_padding: `(B, n, k)` true where there are fewer than `k` candidates.
        features: `(B, n, k, .)` the input of the score.
    """

    columns: Tensor
    end_rows: Tensor
    start_rows: Tensor
    is_padding: Tensor
    features: Tensor


class Tracklets(NamedTuple):
    """The starts and the ends of `S` tracklets, in order of falling weight.

    Attributes:
        tracks: `(R,)` the tracklet of each row of the table.
        rows: `(2, S)` the first and the last row of each.
        states: `(2, S, 4, .)` the states and averages at those rows.
        confirmed: how many of them have `CONFIRMED_WEIGHT`, or 1 if none has.
    """

    tracks: Tensor
    rows: Tensor
    states: Tensor
    confirmed: int


class TrackLinks(NamedTuple):
    """How the `R` rows of a table are linked into tracks.

    Attributes:
        previous: `(R,)` the row before each in its track, or itself.
        tracks: `(R,)` the first row of each row's track.
        tracklets: `(2, S)` the first and the last row of each run of consecutive frames within those tracks.
    """

    previous: Tensor
    tracks: Tensor
    tracklets: Tensor


def topology_costs(end: Tensor, start: Tensor) -> Tensor:
    """Return `(P, 1, 1)`: how badly the `(P, NEIGHBOURS, .)` neighbours of each end match those of its start.

    This is Eq. 4 of the long-term paper, with objects for superpixels: each neighbour is matched at most once.
    """
    costs = distances(start, end[:, :MATCHED_NEIGHBOURS]).clamp_(max=2)
    rings = torch.arange(NEIGHBOURS, dtype=torch.int32, device=end.device).expand(len(costs), 1, -1)
    return topology_cost(costs[..., None], rings, costs.new_ones(rings.shape), 0.0)


def cost_margins(costs: Tensor, lowest: Tensor, columns: Tensor) -> Tensor:
    """Return `(B * n * k, 3)`: by how much each candidate's cost is lower than those of three rivals.

    The rivals are the best start for its end, the next best start after it, and the best end for its start.
    `lowest` and `columns` are the `k` least values in each row of the `(B, n, n)` `costs`, and their indices.
    """
    best_ends = costs.amin(1, keepdim=True).take_along_dim(columns, 2)
    rivals = torch.stack([lowest[..., :1].expand_as(lowest), lowest.roll(-1, 2), best_ends], 3)
    return (rivals - lowest[..., None]).nan_to_num_(0, 3, -3).clamp_(-3, 3).view(-1, 3)


def assign_links(previous: Tensor, candidates: LinkCandidates, gains: Tensor) -> Tensor:
    """Return `previous` with those candidates linked that have the greatest sum of `(B, n, k)` `gains`."""
    columns, count = candidates.columns, gains.shape[1]
    costs = gains.neg().masked_fill_(candidates.is_padding, torch.inf)
    table = costs.new_full([len(costs), count, 2 * count], torch.inf).scatter_(2, columns, costs)
    table.diagonal(count, 1, 2).zero_()  # Each tracklet may end, at no cost.
    links = torch.where(columns == assign(table)[..., None], candidates.end_rows, candidates.start_rows)
    return previous.scatter_reduce(0, candidates.start_rows.flatten(), links.flatten(), "amin")


class TrackLinker(nn.Module):
    """Links detections into tracks, by three assignments of ends to starts on one score.

    The first links consecutive frames, all at once, and makes tracklets. The others link those across gaps, so they
    know how each moved before its end and after its start. The confirmed tracklets go first: where objects overlap,
    the detections fall into fragments, which would lead a track from one object to the other.
    """

    FRAME_THRESHOLD = 2.2  # The log-odds that a link between consecutive frames must pass.
    GAP_THRESHOLD = -1.2  # The log-odds that a link across a gap must pass. It is low, as split tracks are commoner.
    INERTIA = 0.2  # A link gains this share if its object goes straight on, so look-alikes pass and do not bounce.
    MAX_TIME_STEP = 8  # After a freeze of more frames the flow may mislead, so the next is linked as across a gap.
    CANDIDATES = 8  # How many starts are scored for each end.
    MAX_GAP = 100  # An object that comes back after more frames than this is a new one.
    MAX_TRACKLETS = 2048  # Only this many tracklets, the heaviest, are linked across gaps, as all pairs are compared.

    decay_rates: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.score = mlp(RELATIONS + 4, 128, 48, 1)
        self.register_buffer("decay_rates", torch.tensor(DECAY_RATES), persistent=False)

    def gating_costs(self, states: Tensor, frames: Tensor) -> Tensor:
        """Return cheap `(B, n, n)` costs from ends to starts, which choose the pairs to score. `inf` forbids a pair.

        The `(2, B, n, .)` `states` and the `(2, B, n)` `frames` are those of the starts, and then of the ends.
        """
        (starts, ends), (first, last) = map(as_state, states), frames
        gaps = first[:, None] - last[..., None]
        motion = distances(ends.centre + ends.ahead, starts.centre) / ends.log_size.mean(2, keepdim=True).exp_()
        appearances = (torch.cat([side.embedding, side.colours / 2, side.log_size], 2) for side in (ends, starts))
        costs = motion.log1p_() + distances(*appearances) / 2 + (gaps / starts.weight.mT).log_() / 4
        return costs.masked_fill_((gaps < 1) | (gaps > self.MAX_GAP) | (first[:, None] < 0), torch.inf)

    def find_candidates(self, rows: TrackRows, states: Tensor, index: Tensor, row_index: Tensor) -> LinkCandidates:
        """Take `(2, B, n)` indices of the starts and then the ends: `index` into `states`, `row_index` into `rows`."""
        costs = self.gating_costs(states[index, 2], rows.frames[row_index])
        lowest, columns = costs.topk(min(self.CANDIDATES, costs.shape[2]), largest=False)
        ends = torch.arange(costs.shape[1], device=costs.device)[:, None].expand_as(columns)
        pairs = torch.stack([columns, ends]).flatten(2)
        start, end = index.gather(2, pairs).flatten(1)
        start_rows, end_rows = row_index.gather(2, pairs).flatten(1)

        topology = topology_costs(rows.neighbours[end_rows], rows.neighbours[start_rows]) / 2
        features = torch.cat([relations(states, end, start), cost_margins(costs, lowest, columns), topology[:, 0]], 1)
        end_rows, start_rows = end_rows.view_as(columns), start_rows.view_as(columns)
        return LinkCandidates(columns, end_rows, start_rows, lowest.isinf(), features.unflatten(0, lowest.shape))

    def log_odds(self, candidates: LinkCandidates, tracks: Tensor | None) -> Tensor:
        """Return the `(B, n, k)` scores. Only training reads `tracks`, each row's tracklet if there are any yet."""
        return self.score(candidates.features)[..., 0]

    def find_tracklets(self, rows: TrackRows, tracks: Tensor) -> Tracklets:
        """Describe both ends of the tracklets into which the `(R,)` `tracks` divide the rows."""
        ends = torch.stack([torch.arange(len(tracks), device=tracks.device), last_rows(tracks)])
        states = average_states(rows.states, tracks, ends, self.decay_rates)
        weights = states[1, :, -1, -1] * (rows.frames[ends[1]] > -self.MAX_GAP)
        counts = torch.stack([weights > 0, weights >= CONFIRMED_WEIGHT]).sum(1)
        count, confirmed = counts.clamp_(1, self.MAX_TRACKLETS).tolist()
        heaviest = weights.topk(count)[1]
        return Tracklets(tracks, ends[:, heaviest], states[:, heaviest], confirmed)

    def link_across_gaps(self, rows: TrackRows, previous: Tensor, tracklets: Tracklets, count: int) -> Tensor:
        """Return `previous` with the links among the first `count` of the `tracklets`."""
        states, index = tracklets.states[:, :count], torch.arange(2 * count, device=previous.device).view(2, 1, -1)
        candidates = self.find_candidates(rows, states.flatten(0, 1), index, tracklets.rows[:, None, :count])
        starts, ends = map(as_state, states[:, :, 2])
        straightness = torch.cosine_similarity(ends.ahead[:, None], starts.behind[candidates.columns[0]], 2, 0.05)
        gains = (self.log_odds(candidates, tracklets.tracks) - self.GAP_THRESHOLD) * (1 + self.INERTIA * straightness)
        return assign_links(previous, candidates, gains)

    def forward(self, rows: TrackRows, length: int, slots: int) -> TrackLinks:
        """Link a table that ends with the rows of `length` frames, each of which has `slots` detections."""
        previous = torch.arange(len(rows.frames), device=rows.frames.device)
        if length > 1:
            grid = previous[-length * slots :].view(length, slots)
            index = torch.stack([grid[1:], grid[:-1]])
            candidates = self.find_candidates(rows, rows.states, index, index)
            is_jump = as_state(rows.states[grid, :1]).time.diff(dim=0)[..., 0] > self.MAX_TIME_STEP
            gains = (self.log_odds(candidates, None) - self.FRAME_THRESHOLD).masked_fill_(is_jump, -1)
            previous = assign_links(previous, candidates, gains)
        tracklets = remaining = self.find_tracklets(rows, first_rows(previous, length))
        if length > CONFIRMED_WEIGHT:
            previous = self.link_across_gaps(rows, previous, tracklets, tracklets.confirmed)
            remaining = self.find_tracklets(rows, first_rows(previous, length))
        previous = self.link_across_gaps(rows, previous, remaining, remaining.rows.shape[1])
        return TrackLinks(previous, first_rows(previous, length), tracklets.rows)
