"""Carrying one hint from frame to frame, and weighing it against what the model found."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops import blur, domain_transform, region_sums, sample, stays_inside, warp
from ..ops.grids import pixel_grid
from ..vision.batched import ramp
from ..vision.colour import colour_bins, colour_counts, object_odds
from ..vision.superpixels import paint


class Sight(NamedTuple):
    """One frame at the working size, with what the model found in it.

    Attributes:
        frame: `(1, 3, H, W)` RGB floats.
        saliency: `(1, 1, H, W)`.
        ids: `(1, H, W)` int32, which reach a little past each mask.
    """

    frame: Tensor
    saliency: Tensor
    ids: Tensor


class Carrier:
    """What a hint says about the next frame, as log-odds for each pixel.

    Each pixel is traced back along the flow to the hinted frame, and takes its side from there as long as it still
    looks as it did. Where it does not, the hint has no opinion. The model's own map counts as far as it has agreed
    with the hint.

    Args:
        sight: the hinted frame.
        seed: `(1, 1, H, W)` in [0, 1], the thing in it.
    """

    FOUND = 4.0  # Log-odds for a pixel of an object that has always lain within the hint,
    NOT_FOUND = 4.0  # and against any other pixel, if such objects have always covered it.
    TRACED = 7.0  # For the side that a pixel was traced to.
    COLOUR = 1.0  # The weight of its colour's log-odds in the hinted frame,
    SURE_COLOUR = 2.5  # which count up to this.
    STAYED = 1.5  # For the side that it was on in the last frame.
    ALIKE = (0.15, 0.35)  # The difference in colour, summed over RGB, from which a trace is doubted, and lost.
    REDRAWN = 0.5  # The share of a trusted pixel's first colour that the next flow is matched to.
    BELONGS = (0.15, 0.7)  # The share of an object within the hint from which it counts, and counts fully.
    HINT_FRAMES = 20.0  # The hinted frame counts as this many in those shares.
    LEVELS = 16  # Bins along each of red, green and blue.
    COLOUR_PRIOR = 2.0  # Votes for each side in a bin before any pixel's.
    SMOOTHING = (0.02, 0.2)  # Of the log-odds: the width in short sides, and the change in colour that stops it.
    RENEWAL = 64  # After this many frames, pixels are traced to a newer frame, since light and view change.
    MOST_IDS = 1024  # The latest are remembered.

    def __init__(self, sight: Sight, seed: Tensor) -> None:
        self.shares: dict[int, tuple[float, float]] = {}
        self.covered = self.area = 0.0
        self.chance, self.trust = seed, torch.ones_like(seed)
        self.anchor(sight)
        bins = colour_bins(sight.frame, self.LEVELS)
        self.colours = colour_counts(bins, torch.cat([seed, 1 - seed], 1), self.LEVELS)
        self.found(sight, seed, self.HINT_FRAMES)

    def anchor(self, sight: Sight) -> None:
        """Trace pixels to this frame from now on."""
        self.reference = torch.cat([sight.frame, self.chance], 1)
        self.picture = sight.frame
        self.shift, self.age = torch.zeros_like(sight.frame[:, :2]), 0

    def traced(self, frame: Tensor, flow: Tensor) -> Tensor:
        """Follow `flow`, and return each pixel's side from -1 to 1, or 0 where its trace is lost."""
        self.shift = flow + warp(self.shift, flow)
        then = sample(self.reference, pixel_grid(flow) + self.shift)
        alike = 1 - ramp(blur((then[:, :3] - frame).abs().sum(1, keepdim=True)), *self.ALIKE)
        self.trust = torch.minimum(warp(self.trust, flow), alike) * stays_inside(self.shift)
        self.picture = then[:, :3]
        return self.trust * (2 * then[:, 3:] - 1)

    def redrawn(self, frame: Tensor) -> Tensor:
        """Return the last `frame` with the traced pixels as they were hinted. Flow to that takes back any drift."""
        return torch.lerp(frame, self.picture, self.REDRAWN * self.trust)

    def found(self, sight: Sight, expected: Tensor, frames: float) -> Tensor:
        """Note how the model's objects lie on the `expected` map, and return the log-odds that they give."""
        ids, slots = sight.ids.unique(return_inverse=True)
        terms = torch.cat([sight.saliency * expected, sight.saliency], 1)
        sums, belongs = (frames * region_sums(terms, slots.int(), len(ids))[0, :, :2]).tolist(), []
        for number, (within, area) in zip(ids.tolist(), sums, strict=True):
            before = self.shares.pop(number, (0.0, 0.0))
            within, area = self.shares[number] = before[0] + within, before[1] + area
            belongs.append(within / (area + 1) if number else 0.0)
        for number in list(self.shares)[: -self.MOST_IDS]:
            del self.shares[number]
        ours = paint(ramp(expected.new_tensor([belongs]), *self.BELONGS), slots)[:, None]
        own = sight.saliency * (4 * ours).clamp(max=1)
        covered, area = torch.stack([(own * expected).sum(), expected.sum()]).tolist()
        self.covered, self.area = self.covered + frames * covered, self.area + frames * area
        return self.FOUND * ours * sight.saliency - self.NOT_FOUND * self.covered / (self.area + 1) * (1 - own)

    def __call__(self, sight: Sight, flow: Tensor) -> Tensor:
        """Move on to `sight`, whose `flow` points to the last frame, and return the thing's `(1, 1, H, W)` map."""
        expected = warp(self.chance, flow)
        colour = object_odds(self.colours, colour_bins(sight.frame, self.LEVELS), self.COLOUR_PRIOR).log()[:, None]
        odds = self.found(sight, expected, 1) + self.TRACED * self.traced(sight.frame, flow)
        odds += self.STAYED * (2 * expected - 1)
        # A colour alone makes no object of ground that has just come into view.
        most = self.STAYED / 2 + (self.SURE_COLOUR - self.STAYED / 2) * torch.maximum(expected, sight.saliency)
        odds += self.COLOUR * torch.minimum(colour, most).clamp(min=-self.SURE_COLOUR)
        self.chance = torch.sigmoid(domain_transform(odds, sight.frame, *self.SMOOTHING, passes=1))
        self.age += 1
        if self.age == self.RENEWAL:
            self.anchor(sight)
            self.trust = self.trust.clamp(min=0.5)
        return self.chance
