"""Joining tracklets into objects, by the Hungarian method."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops import assign
from ..ops.tracks import as_tracks
from ..runtime.stage import Stage
from .appearance import TemplateDistance
from .tracklets import Passes


class Ends(NamedTuple):
    """One end of each of some tracklets, and the track that leads on from there, away from the tracklet.

    Attributes:
        frame: `(n,)`. That of an object from earlier frames is negative.
        track: `(n, .)` that track in this frame.
        slot: `(n,)` its slot in `Passes`.
        reach: `(n,)` the farthest frame in which it is seen.
    """

    frame: Tensor
    track: Tensor
    slot: Tensor
    reach: Tensor


def _closeness(misses: Tensor) -> Tensor:
    """Return 1 for no miss, a quarter for a miss of 1, and little for a larger one."""
    return (1 + misses.square()) ** -2


class Association(Stage):
    """Give each tracklet the one that follows it, if any scores above 0. The scores are about log-odds.

    Places are compared in sizes: the root of the larger area.
    """

    PRIOR = 1.2
    FOLLOWED = 2.0  # The score for each pass whose track leads from one tracklet to the other,
    FOLLOWED_WITHIN = 0.67  # which may miss by this.
    STRAIGHT = 2.1  # The score for a straight course between the two,
    STRAIGHT_WITHIN = 0.65  # which may miss by this,
    TURNING = 1.1  # and what counts as a miss for each unit of change in velocity.
    DRIFT = 0.63  # What an object that is not seen may miss by as well, for each unit of the way.
    RETURNED = 2.8  # The score, in place of those, for coming back where it was lost,
    RETURNED_WITHIN = 1.4  # give or take this.
    LEAST_SIZE = 0.017  # The place of a smaller thing is known no better.
    LEAST_SCORE = 0.15  # With less for its place, no look makes an object the same.
    GROWTH = 1.2  # The cost of an area that is e times larger or smaller,
    LOST = 0.04  # of each frame in which neither pass sees it,
    APART = 0.0083  # and of each frame between the two tracklets.
    LOOK = 12.0  # The cost of each unit of `TemplateDistance`,
    MOST_LOOK = 4.5  # up to this, since light can change.
    CANDIDATES = 5  # The best by all else, for each tracklet, are compared by their look.

    def __init__(self) -> None:
        super().__init__()
        self.appearance = TemplateDistance()

    def scores(self, passes: Passes, ends: Ends, starts: Ends) -> Tensor:
        """Return the `(n, m)` scores, without the look, that each of the `starts` follows each of the `ends`."""
        ends = Ends(*(field[:, None] for field in ends))
        before, after = as_tracks(ends.track), as_tracks(starts.track)
        size = torch.maximum(before.area, after.area).sqrt_().clamp_(min=self.LEAST_SIZE)

        def sizes(offsets: Tensor) -> Tensor:
            return torch.linalg.vector_norm(offsets, dim=-1, keepdim=True) / size

        # Where each pass last sees its track on the way across the gap, and how that moves.
        reached = torch.stack([torch.minimum(starts.frame, ends.reach), torch.maximum(ends.frame, starts.reach)])
        slots = torch.stack(torch.broadcast_tensors(ends.slot, starts.slot))
        forward, backward = passes.tracks[..., :4][reached.clamp(min=0), slots].unbind(0)
        last_ahead, last_behind = reached[..., None].unbind(0)
        end, start = ends.frame[..., None], starts.frame[:, None]
        is_earlier = last_ahead < 0
        last_ahead, last_behind = torch.where(is_earlier, end, last_ahead), last_behind.clamp(min=0)
        forward = torch.where(is_earlier, ends.track[..., :4], forward)
        places, velocities = torch.stack([forward, backward]).chunk(2, 3)

        unseen = velocities * torch.stack([start - last_ahead, last_behind - end])
        misses = places + unseen - torch.stack(torch.broadcast_tensors(after.centre, before.centre))
        followed = _closeness(sizes(misses) / (self.FOLLOWED_WITHIN + self.DRIFT * sizes(unseen))).sum(0)
        gap = start - end
        way = gap * (before.velocity - after.velocity) / 2  # A backward track's velocity points backwards.
        astray = sizes(before.centre + way - after.centre) / (self.STRAIGHT_WITHIN + self.DRIFT * sizes(way))
        straight = _closeness(astray + self.TURNING * sizes(before.velocity + after.velocity))
        lost = (last_behind - last_ahead).clamp_(min=0)
        returned = _closeness(sizes(torch.sub(*places)) / self.RETURNED_WITHIN) * (lost > 0)

        by_place = torch.maximum(self.FOLLOWED * followed + self.STRAIGHT * straight, self.RETURNED * returned)
        costs = self.GROWTH * (before.area / after.area).log_().abs_() + self.LOST * lost + self.APART * gap
        possible = (gap > 0) & (by_place > self.LEAST_SCORE)
        return torch.where(possible, by_place - costs + self.PRIOR, -torch.inf).squeeze(2)

    def forward(self, passes: Passes, ends: Ends, starts: Ends) -> Tensor:
        """Return for each of `n` ends the index of the start that follows it, of `m`. With none it is `m` or more."""
        count, scores = len(ends.frame), self.scores(passes, ends, starts)
        best, candidates = scores.topk(min(self.CANDIDATES, scores.shape[1]), 1)
        pairs = ends.track.repeat_interleave(best.shape[1], 0), starts.track[candidates.flatten()]
        costs = (self.LOOK * self.appearance(*pairs)).clamp_(max=self.MOST_LOOK).view_as(best) - best
        table = costs.new_full([count, scores.shape[1] + count], torch.inf).scatter_(1, candidates, costs)
        table.diagonal(scores.shape[1]).zero_()  # Each may end an object at no cost.
        return assign(table).long()
