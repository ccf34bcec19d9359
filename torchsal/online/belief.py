"""What the tracker believes of the object, from all frames so far."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops import warp
from ..runtime.stage import Stage
from ..vision.batched import above_median, quantile, stretch
from ..vision.colour import colour_bins, colour_counts, object_odds
from ..vision.output import s_curve
from .ground import Ground, GroundMemory
from .observer import Observation


class BeliefState(NamedTuple):
    """The belief on the saliency grid, `h x w`.

    Attributes:
        mean: `(h, w)`, the running mean of the fused maps.
        held: `(h, w)`, how many frames' worth of evidence that rests on.
        colours: `(1, 2, bins)`, running `colour_counts`.
        credit: how many more frames without motion the object outlasts.
        ground: the background.
    """

    mean: Tensor
    held: Tensor
    colours: Tensor
    credit: Tensor
    ground: Ground


class Belief(Stage):
    """A running mean of the fused maps, carried along the flow, and running colour histograms of the two classes.

    Frames in which nothing moves add nothing, so an object that pauses stays. A pixel that no longer matches its past
    forgets it, so an object that is covered or leaves does not.

    Args:
        depth: how many frames' worth of evidence the mean holds.
        colour: the exponent of the colour model's odds in each new map.
        patience: how many frames without motion an object outlasts for each frame with it.
    """

    FOUND = 0.6  # A mean that nowhere reaches this is no object.
    SAVED_FRAMES = 30  # The most frames with motion that earn `patience`.
    FORGETTING = 0.15  # The mismatch along the flow at which a pixel keeps 1/e of its past.
    COVERED = 0.25  # In a still frame, a pixel of more mismatch has been covered.
    COVERED_DOUBT = 3.0  # The evidence against the object there, in frames.
    UNKNOWN_DOUBT = 0.3  # The same where a still frame shows a pixel with no past.
    STILL_EVIDENCE = 0.5  # What a still frame adds to `held`: it confirms, but less than motion does.
    EDGE_WIDTH = 0.25  # Of the mild curve that keeps repeated warping from blurring a still object away.

    WEAK = 0.3  # A fused map of a smaller range is not raised to 1.
    PEAK = 0.995  # The quantile of a new map that becomes 1,
    LEAST_PEAK = 0.1  # unless it is below this.

    BORNE_OUT = 0.25  # In a still frame, an object has left if less of it differs from the ground.
    BORNE_OUT_MOVING = 0.05  # The same where something seems to move, as in the very frame in which it vanishes.
    UNEXPECTED = 0.1  # What moves is strange if the belief there was below this,
    UNFAMILIAR = 0.8  # and its colours are less the object's than this, where 1 is even.

    COLOUR_LEVELS = 8  # Bins along each of red, green and blue.
    COLOUR_PRIOR = 0.5  # Votes for each side in a bin before any pixel's.
    EXPOSURE = 0.45  # Frames are scaled to this mean, so that the colours outlive a change of exposure.
    BLACK = 0.02  # Keeps a dark frame from being scaled without bound.
    LEVEL = 0.4  # The belief from which a pixel's colour counts for the object.
    SHARPNESS = 15.0  # Of that threshold.
    BACKGROUND_VOTE = 1 / 3  # There is more background than object, so each of its pixels counts less.
    COLOUR_RATE = 0.1  # The share of the histograms that a frame renews.

    def __init__(self, depth: float = 3.0, colour: float = 0.25, patience: float = 8.0) -> None:
        super().__init__()
        self.depth, self.colour, self.patience = depth, colour, patience
        self.ground = GroundMemory()

    def blank(self, image: Tensor) -> BeliefState:
        mean, held = image.new_zeros(image.shape[1:]), image.new_zeros(image.shape[1:])
        colours = image.new_zeros(1, 2, int(self.COLOUR_LEVELS**3))
        return BeliefState(mean, held, colours, image.new_zeros(1), self.ground.blank(image))

    def sighting(self, fused: Tensor, familiar: Tensor) -> Tensor:
        """Return this frame's own opinion, from the fused map and how `familiar` each pixel's colour is."""
        seen = stretch(above_median(fused.flatten()), self.WEAK) * familiar.flatten() ** self.colour
        return (seen / quantile(seen, self.PEAK).clamp(min=self.LEAST_PEAK)).clamp(max=1).view(fused.shape)

    def is_strange(self, seen: Tensor, expected: Tensor, familiar: Tensor) -> Tensor:
        """Whether what moves has neither the object's past nor its colours, as the ground that it uncovers has not."""
        where = seen.square() / (seen.square().sum() + 1e-6)
        return ((where * expected).sum() < self.UNEXPECTED) & ((where * familiar).sum() < self.UNFAMILIAR)

    def forward(
        self, state: BeliefState, fused: Tensor, observation: Observation, flow: Tensor
    ) -> tuple[BeliefState, Tensor]:
        """Take in the `(h, w)` fused map, with `(2, h, w)` flow. Also returns the belief in [0, 1]; dark if weak."""
        image, mismatch, clarity = observation.image, observation.mismatch, observation.clarity
        still = 1 - clarity
        credit = (state.credit + (self.patience + 1) * clarity - 1).clamp(0, self.SAVED_FRAMES * self.patience)
        past, held = warp(torch.stack([state.mean, state.held])[None], flow[None])[0].unbind(0)
        matched = torch.exp(-(mismatch / self.FORGETTING).square().clamp(max=20.0))  # Denormals are slow.
        held = held * matched

        bins = colour_bins(image[None] * (self.EXPOSURE / (image.mean() + self.BLACK)), self.COLOUR_LEVELS)
        odds = object_odds(state.colours, bins, self.COLOUR_PRIOR)[0]
        familiar = 2 * odds / (odds + 1)
        seen = self.sighting(fused, familiar)
        vanished = self.is_strange(seen, past * matched, familiar) & (clarity > still) & (past.max() > self.FOUND)

        past = torch.lerp(past, s_curve(past, past.new_full([1], 0.5), self.EDGE_WIDTH), still)
        doubt = still * (self.UNKNOWN_DOUBT * (1 - held).clamp(min=0) + self.COVERED_DOUBT * (mismatch > self.COVERED))
        mean = (held * past + clarity * seen) / (held + clarity + doubt + 1e-6) * ((credit > 0) & ~vanished)
        held = (held + clarity + self.STILL_EVIDENCE * still).clamp(max=self.depth)

        ground, borne_out = self.ground(
            state.ground, image, observation.camera, mean / mean.max().clamp(min=self.FOUND)
        )
        needed = self.BORNE_OUT_MOVING * clarity * (state.mean.max() > self.FOUND) + self.BORNE_OUT * still
        mean = mean * (borne_out >= needed)

        belief = mean / mean.max().clamp(min=self.FOUND)
        inside = torch.sigmoid((belief - self.LEVEL) * self.SHARPNESS)
        votes = torch.stack([inside, self.BACKGROUND_VOTE * (1 - inside)])[None]
        colours = torch.lerp(state.colours, colour_counts(bins, votes, self.COLOUR_LEVELS), self.COLOUR_RATE)
        return BeliefState(mean, held, colours, credit, ground), belief
