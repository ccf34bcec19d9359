"""The association: which detection continues which, by linear assignment on a fitted score."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..ops import assign, distances, relations, topology_cost
from ..ops.track_states import RELATIONS, as_state
from .layers import perceptron
from .tracklets import FADING, FIRM, NEIGHBOURS, Rows, averaged, first_rows, last_rows

CONSTRAINTS = 3
"""How many of an object's nearest neighbours are looked for among the neighbours of its successor."""


class Candidates(NamedTuple):
    """For each of `(B, n)` ends of chains, `k` starts that may continue it.

    Attributes:
        columns: `(B, n, k)` which of the `n` starts each is.
        ends: `(B, n, k)` the end's row.
        starts: `(B, n, k)` the start's row.
        is_barred: `(B, n, k)` true for padding.
        features: `(B, n, k, .)` what the score reads.
    """

    columns: Tensor
    ends: Tensor
    starts: Tensor
    is_barred: Tensor
    features: Tensor


class ChainEnds(NamedTuple):
    """The first and the last ends of `S` chains, of which the weightiest comes first.

    Attributes:
        chains: `(R,)` each row's.
        rows: `(2, S)`.
        states: `(2, S, 4, .)` as `averaged` gives them.
        firm: how many of the chains are `FIRM`, or 1 if none is.
    """

    chains: Tensor
    rows: Tensor
    states: Tensor
    firm: int


class Tracks(NamedTuple):
    """The result of the association over `R` rows.

    Attributes:
        previous: `(R,)` the row before each in its track, or itself.
        chains: `(R,)` the first row of its track.
        tracklets: `(2, S)` the first and the last rows of the runs of consecutive frames from which tracks are made.
    """

    previous: Tensor
    chains: Tensor
    tracklets: Tensor


def topology_costs(end: Tensor, start: Tensor) -> Tensor:
    """Return `(P, 1, 1)`: how badly the `(P, NEIGHBOURS, .)` neighbours of each end match those of its start.

    This is Eq. 4 of the long-term paper, with objects for superpixels: each constraint gets a neighbour of its own.
    """
    unlike = distances(start, end[:, :CONSTRAINTS]).clamp_(max=2)
    rings = torch.arange(NEIGHBOURS, dtype=torch.int32, device=end.device).expand(len(unlike), 1, -1)
    return topology_cost(unlike[..., None], rings, unlike.new_ones(rings.shape), 0.0)


def margins(costs: Tensor, best: Tensor, columns: Tensor) -> Tensor:
    """Return `(B * n * k, 3)`: how far each candidate leads three rivals.

    Those are the best start for its end, the next start after its own, and the best end for its start.
    `best` and `columns` are the `k` least of each row of the `(B, n, n)` `costs`.
    """
    rivals = [best[..., :1].expand_as(best), best.roll(-1, 2), costs.amin(1, keepdim=True).take_along_dim(columns, 2)]
    return (torch.stack(rivals, 3) - best[..., None]).nan_to_num_(0, 3, -3).clamp_(-3, 3).view(-1, 3)


class TrackLinker(nn.Module):
    """Chains detections into tracks, by three assignments of ends to starts on one score.

    The first links consecutive frames, all at once, and makes tracklets. The others link those across gaps, so they
    know how each moved before its end and after its start. The firm tracklets go first: where objects overlap, the
    detections fall into fragments, which would lead a track from one object to the other.
    """

    SURE = 2.2  # The log-odds that a link between consecutive frames must pass.
    LIKELY = -1.2  # The log-odds that a link across a gap must pass. One object with two ids is the commoner mistake.
    INERTIA = 0.2  # A link gains this share if its object goes straight on, so look-alikes pass and do not bounce.
    LEAP = 8  # After a freeze of more frames the flow may mislead, so the next frame is linked as across a gap.
    CANDIDATES = 8  # The starts that are scored for each end.
    LONGEST_GAP = 100  # In frames. What comes back later is a new object.
    MOST_TRACKLETS = 2048  # Any two are compared. The lightest of any more stay as they are.

    fading: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.score = perceptron(RELATIONS + 4, 128, 48, 1)
        self.register_buffer("fading", torch.tensor(FADING), persistent=False)

    def rough_costs(self, sides: Tensor, frames: Tensor) -> Tensor:
        """Return `(B, n, n)` costs that only choose which pairs are scored. A pair that cannot be has `inf`.

        `sides` is `(2, B, n, .)`, the states of the starts and of the ends, and `frames` is `(2, B, n)`.
        """
        (after, before), (first, last) = map(as_state, sides), frames
        gaps = first[:, None] - last[..., None]
        apart = distances(before.centre + before.ahead, after.centre) / before.log_size.mean(2, keepdim=True).exp_()
        unlike = distances(*(torch.cat([one.embedding, one.colours / 2, one.log_size], 2) for one in (before, after)))
        costs = apart.log1p_() + unlike / 2 + (gaps / after.weight.mT).log_() / 4
        return costs.masked_fill_((gaps < 1) | (gaps > self.LONGEST_GAP) | (first[:, None] < 0), torch.inf)

    def candidates(self, rows: Rows, states: Tensor, sides: Tensor, side_rows: Tensor) -> Candidates:
        """Find and describe the candidates. `sides` is `(2, B, n)`: the starts and the ends, as indices into `states`.

        `side_rows` has their rows.
        """
        costs = self.rough_costs(states[sides, 2], rows.frames[side_rows])
        best, columns = costs.topk(min(self.CANDIDATES, costs.shape[2]), largest=False)
        own = torch.arange(costs.shape[1], device=costs.device)[:, None].expand_as(columns)
        chosen = torch.stack([columns, own]).flatten(2)
        (start, end), (start_row, end_row) = (table.gather(2, chosen).flatten(1) for table in (sides, side_rows))

        topology = topology_costs(rows.neighbours[end_row], rows.neighbours[start_row]) / 2
        features = torch.cat([relations(states, end, start), margins(costs, best, columns), topology[:, 0]], 1)
        end_row, start_row = end_row.view_as(columns), start_row.view_as(columns)
        return Candidates(columns, end_row, start_row, best.isinf(), features.unflatten(0, best.shape))

    def log_odds(self, candidates: Candidates, chains: Tensor | None) -> Tensor:
        """Return the `(B, n, k)` scores. A fit also needs the rows' `chains`, if they have any yet."""
        return self.score(candidates.features)[..., 0]

    def linked(self, previous: Tensor, candidates: Candidates, gains: Tensor) -> Tensor:
        """Return `previous` with the links of the greatest sum of `gains`."""
        columns, count = candidates.columns, gains.shape[1]
        costs = gains.neg().masked_fill_(candidates.is_barred, torch.inf)
        table = costs.new_full([len(costs), count, 2 * count], torch.inf).scatter_(2, columns, costs)
        table.diagonal(count, 1, 2).zero_()  # Each chain may end, at no cost.
        links = torch.where(columns == assign(table)[..., None], candidates.ends, candidates.starts)
        return previous.scatter_reduce(0, candidates.starts.flatten(), links.flatten(), "amin")

    def chain_ends(self, rows: Rows, chains: Tensor) -> ChainEnds:
        both = torch.stack([torch.arange(len(chains), device=chains.device), last_rows(chains)])
        states = averaged(rows.states, chains, both, self.fading)
        weights = states[1, :, -1, -1] * (rows.frames[both[1]] > -self.LONGEST_GAP)
        counts = torch.stack([weights > 0, weights >= FIRM]).sum(1)
        count, firm = counts.clamp_(1, self.MOST_TRACKLETS).tolist()
        chosen = weights.topk(count)[1]
        return ChainEnds(chains, both[:, chosen], states[:, chosen], firm)

    def across_gaps(self, rows: Rows, previous: Tensor, ends: ChainEnds, count: int) -> Tensor:
        """Return `previous` with the links among the first `count` of these chains."""
        sides = torch.arange(2 * count, device=previous.device).view(2, 1, -1)
        candidates = self.candidates(rows, ends.states[:, :count].flatten(0, 1), sides, ends.rows[:, None, :count])
        starts, stops = map(as_state, ends.states[:, :count, 2])
        onward = torch.cosine_similarity(stops.ahead[:, None], starts.behind[candidates.columns[0]], 2, 0.05)
        gains = (self.log_odds(candidates, ends.chains) - self.LIKELY) * (1 + self.INERTIA * onward)
        return self.linked(previous, candidates, gains)

    def forward(self, rows: Rows, frames: int, width: int) -> Tracks:
        """Take the rows of the earlier objects, followed by those of `frames` frames of `width` detections."""
        previous = torch.arange(len(rows.frames), device=rows.frames.device)
        if frames > 1:
            grid = previous[-frames * width :].view(frames, width)
            sides = torch.stack([grid[1:], grid[:-1]])
            candidates = self.candidates(rows, rows.states, sides, sides)
            is_leap = as_state(rows.states[grid, :1]).time.diff(dim=0)[..., 0] > self.LEAP
            gains = (self.log_odds(candidates, None) - self.SURE).masked_fill_(is_leap, -1)
            previous = self.linked(previous, candidates, gains)
        tracklets = rest = self.chain_ends(rows, first_rows(previous, frames))
        if frames > FIRM:
            previous = self.across_gaps(rows, previous, tracklets, tracklets.firm)
            rest = self.chain_ends(rows, first_rows(previous, frames))
        previous = self.across_gaps(rows, previous, rest, rest.rows.shape[1])
        return Tracks(previous, first_rows(previous, frames), tracklets.rows)
