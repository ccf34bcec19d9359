"""What the tracker remembers from frame to frame."""

import torch
from torch import Tensor

from ..ops.warp import Warp
from ..vision.batched import above_median, quantile, stretch
from ..vision.output import s_curve
from ..vision.stage import Stage
from .cues import Cues


class Belief(Stage):
    """A running mean of the fused maps, carried along the flow, and running colour histograms of the two classes.

    Frames in which nothing moves add nothing, so an object that pauses stays. A pixel that no longer matches its past
    forgets it, so an object that is covered or leaves does not.

    Args:
        depth: how many frames' worth of evidence the mean holds.
        colour: the exponent of the colour model's odds in each new map.
        patience: how many frames without motion an object outlasts for each frame with it.
    """

    state: Tensor
    histograms: Tensor
    credit: Tensor

    def __init__(self, depth: float = 3.0, colour: float = 0.25, patience: float = 8.0) -> None:
        super().__init__()
        self.depth, self.colour, self.patience = depth, colour, patience
        self.warp = Warp()
        for name in ("state", "histograms", "credit"):
            self.register_buffer(name, torch.zeros(0), persistent=False)

    @torch.jit.export
    def reset(self) -> None:
        self.state = self.state.new_zeros(0)

    def forward(self, fused: Tensor, cues: Cues, flow: Tensor) -> Tensor:
        """Take in the `(h, w)` fused map, with `(2, h, w)` flow. Returns the belief in [0, 1]; dark if it is weak."""
        if self.state.numel() == 0:
            self.state = fused.new_zeros(2, fused.shape[0], fused.shape[1])
            self.histograms, self.credit = fused.new_zeros(2, 512), fused.new_zeros(1)
        self.credit = (self.credit + (self.patience + 1) * cues.clarity - 1).clamp(0, 30 * self.patience)
        past, held = self.warp(self.state[None], flow[None])[0].flatten(1).unbind(0)
        mismatch, still = cues.mismatch.flatten(), 1 - cues.clarity
        matched = torch.exp(-(mismatch / 0.15).square().clamp(max=20.0))
        held = held * matched

        # Colours count against the mean brightness, so that the model outlives a change of exposure.
        red, green, blue = (cues.image.flatten(1) * (3.6 / (cues.image.mean() + 0.02))).long().clamp(0, 7).unbind(0)
        bins = (red * 8 + green) * 8 + blue
        odds = (2 * self.histograms[0] + 1) / (self.histograms.sum(0) + 1)
        seen = stretch(above_median(fused.flatten()), 0.3) * odds[bins] ** self.colour
        seen = (seen / quantile(seen, 0.995).clamp(min=0.1)).clamp(max=1)

        # Where an object vanishes, the ground that it uncovers seems to move: it has neither its past nor its colours.
        where = seen.square() / (seen.square().sum() + 1e-6)
        strange = ((where * past * matched).sum() < 0.1) & ((where * odds[bins]).sum() < 0.8)
        vanished = strange & (cues.clarity > 0.5) & (past.max() > 0.6)

        # With nothing new, repeated warping would blur the object away; a mild curve holds its edge in place.
        past = torch.lerp(past, s_curve(past, past.new_full([1], 0.5), 0.25), still)
        doubt = still * (0.3 * (1 - held).clamp(min=0) + 3 * (mismatch > 0.25))
        mean = (
            (held * past + cues.clarity * seen) / (held + cues.clarity + doubt + 1e-6) * ((self.credit > 0) & ~vanished)
        )
        self.state = torch.stack([mean, (held + cues.clarity + 0.5 * still).clamp(max=self.depth)]).view(
            self.state.shape
        )

        belief = mean / mean.max().clamp(min=0.6)
        inside = (torch.sigmoid((belief - 0.4) * 15) * 1024).long()  # Whole numbers add up the same in any order.
        counts = bins.new_zeros(2, 512).index_add(1, bins, torch.stack([inside, (1024 - inside) // 3]))
        self.histograms = torch.lerp(self.histograms, counts.to(mean.dtype) / 1024, 0.1)
        return belief.view(fused.shape)
