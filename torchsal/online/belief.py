"""A recurrent filter for the belief: the probability that each pixel shows an object, given all frames so far."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..fusion.network import Convolution, UNet
from ..fusion.weights import FOLDER
from ..ops import region_sums, warp
from ..runtime.stage import Stage
from ..vision.colour import colour_bins
from .observer import Observation
from .plate import RunningPlate

WEIGHTS_FILE = FOLDER / "tracker.pt"


class BeliefState(NamedTuple):
    """The belief of `B` streams, on the flow's grid.

    Attributes:
        maps: `(B, 7, h, w)`. The first is the belief. The others are running means along the flow: of the saliency,
            of the first three planes of `Observation.fine`, and of the flow less the camera's.
        plate: `(B, 5, h, w)` the background, as `RunningPlate` keeps it.
        histograms: `(B, bins, 4)` running counts of the colours: on objects, on salient pixels, and off each of those.
        lifetime: `(B,)` for how many more frames without motion the objects are kept.
    """

    maps: Tensor
    plate: Tensor
    histograms: Tensor
    lifetime: Tensor


class BeliefNetwork(Stage):
    """A U-Net from planes on the flow's grid and on the saliency grid to `(B, 1, h, w)` logits on the flow's grid."""

    WIDTHS = (16, 24, 32, 32)  # The channels on the saliency grid, and after each halving.
    # Planes without an upper bound go through log(1 + value / unit), with these units: `Observation.fine`, then the
    # plate's distance, its two edges, its spread and its count, then the three running means and the mean speed.
    UNITS = (0.03, 0.03, 0.3, 0.1, 0.03, 0.02, 0.03, 0.03, 0.02, 2.0, 0.02, 0.02, 0.1, 0.1)

    units: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.body = UNet(4 * (len(self.UNITS) + 5) + 9, list(self.WIDTHS), self.WIDTHS[0])
        self.out = Convolution(self.WIDTHS[0], 4, 1)
        self.register_buffer("units", torch.tensor(self.UNITS).view(-1, 1, 1), persistent=False)

    def forward(self, unbounded: list[Tensor], bounded: list[Tensor], coarse: list[Tensor]) -> Tensor:
        planes = torch.cat([(torch.cat(unbounded, 1) / self.units).log1p()] + bounded, 1)
        planes = torch.cat([F.pixel_unshuffle(planes, 2)] + coarse, 1)
        return F.pixel_shuffle(self.out(self.body([planes], None)), 2)


def colour_log_odds(histograms: Tensor, bins: Tensor) -> Tensor:
    """Return `(B, 2, h, w)`: a quarter of the log-odds that each pixel's colour is an object's, and is salient."""
    inside, outside = histograms.log1p().mT.chunk(2, 1)
    odds = (inside - outside) / 4
    return odds.gather(2, bins.flatten(1)[:, None].expand(-1, 2, -1)).unflatten(2, bins.shape[1:])


class BeliefFilter(Stage):
    """Carries the last belief along the flow, and lets a small network revise it by what this frame shows.

    Beside the `Observation`, the network reads how the frame differs from the plate, how typical of objects its
    colours are, and how each pixel has moved of late. Ripples go to and fro, and so cancel out in a mean of the flow.

    Args:
        network: replaces the one that ships.
        prior: the log-odds that the saliency's peak adds to the network's while the camera moves. The plate is then
            poor, and the network alone gives up on slow things of a kind that it was not fitted on.
    """

    LIFETIME_PER_FRAME = 8.0  # Each frame with motion lets the objects outlast this many frames without it.
    MAX_LIFETIME = 240.0  # The most frames without motion that objects outlast.
    REST_SPEED = 0.25  # Below this speed against the camera, in pixels a frame, the plate may overrule the network.
    MAX_MISMATCH = 0.08  # A pixel is found again along the flow if its colour differs by less than this.
    MIN_MATCHED_SHARE = 0.2  # If a smaller share of the belief is found again, the objects have gone.
    SALIENCY_RATE = 0.25  # The share of the running saliency that a frame with clear motion renews.
    MIN_PEAK = 0.08  # A saliency map that rises less than this above its mean is not stretched to 1.
    NEUTRAL_SALIENCY = 0.35  # The share of the saliency's peak above which the `prior` adds, and below which it takes.
    MOTION_RATE = 0.2  # The share of the running motion that a frame renews.
    COLOUR_LEVELS = 8  # The histograms have this many bins along each of red, green and blue.
    COLOUR_RATE = 0.15  # The share of the histograms that a frame renews.

    def __init__(self, network: BeliefNetwork | None = None, prior: float = 6.0) -> None:
        super().__init__()
        self.network, self.plate, self.prior = network or BeliefNetwork(), RunningPlate(), prior
        if network is None:
            self.network.load_state_dict(torch.load(WEIGHTS_FILE, map_location="cpu", weights_only=True))

    def start(self, image: Tensor) -> BeliefState:
        """Return the belief at a shot's first `(B, 3, h, w)` image."""
        histograms = image.new_zeros(len(image), int(self.COLOUR_LEVELS**3), 4)
        maps = image.new_zeros(len(image), 7, image.shape[2], image.shape[3])
        return BeliefState(maps, self.plate.start(image), histograms, image.new_zeros(len(image)))

    def restart_at_cut(self, state: BeliefState, image: Tensor, is_cut: Tensor) -> BeliefState:
        """Return `start(image)` if the scalar `is_cut` is true, and otherwise `state`, without reading that back."""
        fields = [state.maps, state.histograms, state.lifetime]
        maps, histograms, lifetime = [field.masked_fill(is_cut, 0.0) for field in fields]
        return BeliefState(maps, torch.where(is_cut, self.plate.start(image), state.plate), histograms, lifetime)

    def is_matched(self, belief: Tensor, warped: Tensor, mismatch: Tensor) -> Tensor:
        """Return `(B,)`: whether enough of the last `belief` is found again when it is `warped` along the flow."""
        is_found = mismatch < self.MAX_MISMATCH
        return belief.addcmul(warped, is_found, value=-1 / self.MIN_MATCHED_SHARE).sum([1, 2, 3]) <= 0

    def update_histograms(self, histograms: Tensor, bins: Tensor, maps: Tensor) -> Tensor:
        """Count each pixel's colour bin for and against the `(B, 2, h, w)` `maps`, the belief and the saliency."""
        counts = region_sums(torch.cat([maps, 1 - maps], 1), bins.int(), histograms.shape[1])[..., :4]
        return torch.lerp(histograms, counts, self.COLOUR_RATE)

    def stretch_peaks(self, maps: Tensor) -> Tensor:
        """Return what rises above the mean of each map, from 0 to 1."""
        above = (maps - maps.mean([2, 3], keepdim=True)).relu()
        return above / above.amax([2, 3], keepdim=True).clamp(min=self.MIN_PEAK)

    def forward(self, state: BeliefState, observation: Observation, fused: Tensor) -> tuple[BeliefState, Tensor]:
        """Return the state after a frame with this `(B, 1, ., .)` `fused` saliency, and the network's logits."""
        image, flow, camera, fine = observation.image, observation.flow, observation.camera, observation.fine
        lifetime = state.lifetime.add(observation.motion_confidence, alpha=self.LIFETIME_PER_FRAME + 1).sub(1)
        lifetime, confidence = lifetime.clamp(0, self.MAX_LIFETIME), observation.motion_confidence.view(-1, 1, 1, 1)

        # Predict: carry the maps along the flow, and add this frame to the running means.
        predicted, saliency, motion = warp(state.maps, flow).split([1, 1, 5], 1)
        saliency = torch.lerp(saliency, F.interpolate(fused, predicted.shape[2:]), self.SALIENCY_RATE * confidence)
        peaks = self.stretch_peaks(saliency)
        motion = torch.lerp(motion, torch.cat([fine[:, :3], flow - camera], 1), self.MOTION_RATE)
        mean_speed = torch.hypot(motion[:, 3:4], motion[:, 4:])
        change, bins = self.plate(state.plate, image, camera, predicted), colour_bins(image, self.COLOUR_LEVELS)

        # Correct: the network decides, and the plate clears what rests and looks like the background.
        logits = self.network(
            [fine, change.distance, change.edges, change.plate[:, 3:], motion[:, :3], mean_speed],
            [predicted, peaks, change.score, colour_log_odds(state.histograms, bins)],
            [observation.coarse, observation.raw, observation.refined, fused, confidence.expand_as(fused)],
        )
        is_panning = camera[:, :1, :1, :1] != 0  # A fixed camera's flow is exactly zero.
        belief = logits.detach().addcmul(peaks - self.NEUTRAL_SALIENCY, is_panning, value=self.prior).sigmoid()
        # In the first frame with motion the flow also spills over where a thing stood, so it vouches for nothing.
        is_at_rest = fine[:, 2:3] * torch.minimum(confidence, state.lifetime.view(-1, 1, 1, 1)) < self.REST_SPEED
        belief = belief.masked_fill(is_at_rest & self.plate.is_background(change, image, belief), 0.0)
        belief = torch.minimum(belief, lifetime.view(-1, 1, 1, 1))

        plate = self.plate.update(change, image, belief)
        histograms = self.update_histograms(state.histograms, bins, torch.cat([belief, peaks], 1))
        lifetime = lifetime * self.is_matched(state.maps[:, :1], predicted, fine[:, 1:2])
        return BeliefState(torch.cat([belief, saliency, motion], 1), plate, histograms, lifetime), logits
