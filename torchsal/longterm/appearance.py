"""The appearance model: a fixed number of patterns from the anchor frames, renewed as they go stale."""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ..runtime.stage import Stage, seeded_uniform
from ..vision.tensors import min_max_scale
from .patterns import Patterns, concatenate_patterns, select_patterns
from .transfer import Votes


class Appearance(NamedTuple):
    """One copy of the model for each of `V` blocks: its `patterns`, and the `(V, P)` `buffers` of Eq. 12."""

    patterns: Patterns
    buffers: Tensor


class AppearanceModel(Stage):
    """Builds the model (Sec. V-B) and updates it (Eq. 10 to 12).

    Args:
        capacity: patterns in the model.
        buffer: the paper's delta: a pattern is replaced after this many more bad frames than good. `None` keeps all.
        seed: for the draws.
    """

    LEAST_SHARE = 1e-2  # A pattern with a smaller share of a frame's votes matched nothing, and counts as wholly wrong.
    LEAST_RANGE = 1e-3  # Residuals that differ by less are all alike.

    draws: Tensor

    def __init__(self, capacity: int = 192, buffer: int | None = 3, seed: int = 0) -> None:
        super().__init__()
        self.capacity, self.buffer = capacity, buffer or 0
        self.register_buffer("draws", seeded_uniform(seed + 1, 32, capacity))

    def build(self, anchors: Patterns, copies: int) -> Appearance:
        """Make a copy for each of the last `copies` anchors: a third each from itself, its neighbours and any.

        `anchors` has the leading sizes `(G, A, P)`, for `G` clips. The result has `G * copies` rows.
        """
        count, size = anchors.weight.shape[1], anchors.weight.shape[2]
        slots = torch.arange(self.capacity, device=anchors.weight.device)
        own_anchor = torch.arange(count - copies, count, device=slots.device)[:, None]
        next_anchor = (own_anchor + 2 * (slots % 2) - 1).clamp(0, count - 1)
        random_anchor = (self.draws[0] * count).long().clamp(max=count - 1)
        source = torch.where(slots % 3 == 0, own_anchor, torch.where(slots % 3 == 1, next_anchor, random_anchor))
        index = source * size + (slots // 3 + slots % 3 * (size // 3)) % size
        features, places, saliency, weight = [field.flatten(1, 2)[:, index].flatten(0, 1) for field in list(anchors)]
        buffers = torch.full_like(weight, self.buffer, dtype=torch.long)
        return Appearance(Patterns(features, places, saliency, weight), buffers)

    def strike_probabilities(self, residuals: Tensor, recent: int) -> Tensor:
        """Eq. 11: the largest `recent / log(recent)` residuals map to [0.5, 1], and the others to [0, 0.5]."""
        worst = min(int(recent / math.log(max(recent, 3))), residuals.shape[1])
        flagged = torch.zeros_like(residuals).scatter(1, residuals.topk(worst, 1)[1], 1.0)
        return (min_max_scale(residuals, self.LEAST_RANGE) + flagged) / 2

    def forward(self, model: Appearance, votes: Votes, low_level: Tensor, recent: Patterns, step: int) -> Appearance:
        """Update `model`, whose patterns cast the first of `votes`, against the `(V, N)` `low_level` saliency."""
        if self.buffer == 0:
            return model
        shares = votes.shares.detach().narrow(2, 0, self.capacity)
        errors = (low_level - votes.saliency).detach().abs()
        residuals = (errors[:, None].bmm(shares)[:, 0] + self.LEAST_SHARE) / (shares.sum(1) + self.LEAST_SHARE)
        count = recent.weight.shape[1]
        is_struck = self.strike_probabilities(residuals, count) > self.draws[1 + step % (self.draws.shape[0] - 1)]
        buffers = torch.where(is_struck, model.buffers - 1, (model.buffers + 1).clamp(max=self.buffer))
        is_spent = buffers <= 0
        slots = torch.arange(self.capacity, device=is_spent.device)
        index = torch.where(is_spent, self.capacity + (is_spent.cumsum(1) - 1) % count, slots)
        patterns = select_patterns(concatenate_patterns([model.patterns, recent]), index)
        return Appearance(patterns, buffers.masked_fill(is_spent, self.buffer))
