"""The appearance model: patterns from the anchor frames, which are replaced if they keep voting wrongly."""

import math

import torch
from torch import Tensor

from ..runtime.stage import Stage, seeded_uniform
from ..vision.blocks import FrameBlocks
from ..vision.tensors import min_max_scale, systematic_sample
from .patterns import Patterns, concatenate_patterns, select_patterns
from .trusted_diffusion import frame_gaps


class AppearanceModel(Stage):
    """Builds a model for each block (Sec. V-B), and updates it (Eq. 10 to 12).

    Args:
        capacity: patterns in a model.
        buffer: the paper's delta: a pattern is replaced after this many more bad frames than good. `None` keeps all.
            It matters only to a learning of several rounds.
        seed: for the draws.
    """

    NEARNESS = 0.5  # An anchor's share of a model falls with its distance in blocks, to this power.
    LEAST_TRUST = 1e-3  # This is added to each anchor's trust, so that a model has patterns if none is trusted.
    LEAST_RANGE = 1e-3  # Residuals that differ by less are all alike.

    draws: Tensor

    def __init__(self, capacity: int = 256, buffer: int | None = 3, seed: int = 0) -> None:
        super().__init__()
        self.capacity, self.buffer = capacity, buffer or 0
        self.register_buffer("draws", seeded_uniform(seed + 1, 32, 192))  # Stored weights have this shape.

    def build(self, anchors: Patterns, trust: Tensor, blocks: int) -> Patterns:
        """Draw a model for each of the last `blocks` anchors from all anchors, and most from the near and trusted.

        `anchors` has the leading sizes `(B, A, P)`, and `trust` is `(B, A)`. The result has `B * blocks` rows.
        """
        shares = (trust[:, None] + self.LEAST_TRUST) * (1 + frame_gaps(trust)[-blocks:]) ** -self.NEARNESS
        odds = (shares[..., None] * (anchors.weight[:, None] > 0)).flatten(2)
        index = systematic_sample(odds, self.capacity).flatten(1)
        features, places, saliency, weight = [field.flatten(1, 2) for field in list(anchors)]
        drawn = select_patterns(Patterns(features, places, saliency, weight), index)
        features, places, saliency, weight = [
            field.reshape([-1, self.capacity] + list(field.shape[2:])) for field in list(drawn)
        ]
        return Patterns(features, places, saliency, weight)

    def strike_probabilities(self, residuals: Tensor) -> Tensor:
        """Eq. 11: the largest `P / log(P)` of `(..., P)` residuals map to [0.5, 1], and the others to [0, 0.5]."""
        count = residuals.shape[-1]
        worst = residuals.topk(int(count / math.log(max(count, 3))), -1)[1]
        return (min_max_scale(residuals, self.LEAST_RANGE) + torch.zeros_like(residuals).scatter(-1, worst, 1.0)) / 2

    def forward(self, models: Patterns, residuals: Tensor, blocks: FrameBlocks, fresh: Patterns) -> Patterns:
        """Update the `B * R` `models` by their `(B, T, P)` `residuals`, from each block's `fresh` patterns."""
        if self.buffer == 0:
            return models
        count, slots = residuals.shape[1], torch.arange(self.capacity, device=residuals.device)
        draw_index = torch.arange(count, device=slots.device)[:, None] * (self.capacity + 1) + slots
        is_struck = self.strike_probabilities(residuals) > self.draws.flatten()[draw_index % self.draws.numel()]
        net_strikes = ((2 * is_struck - 1)[:, blocks.members] * blocks.valid[..., None]).sum(2).flatten(0, 1)
        is_spent = net_strikes >= self.buffer
        index = torch.where(is_spent, self.capacity + (is_spent.cumsum(1) - 1) % fresh.weight.shape[1], slots)
        return select_patterns(concatenate_patterns([models, fresh]), index)
