"""What the tracker believes to be an object, from all frames so far."""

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

WEIGHTS = FOLDER / "tracker.pt"


class BeliefState(NamedTuple):
    """The belief of `B` streams, on the flow's grid.

    Attributes:
        maps: `(B, 7, h, w)`: the probability of an object; then running means along the flow: of the saliency, of
            the first three planes of `Observation.fine`, and of the flow that the camera leaves.
        plate: see `RunningPlate`.
        colours: `(B, bins, 4)`, running counts of the colours: on objects, on salient pixels, and off each.
        credit: `(B,)`, how many more frames without motion an object outlasts.
    """

    maps: Tensor
    plate: Tensor
    colours: Tensor
    credit: Tensor


class BeliefNetwork(Stage):
    """From planes on the flow's grid and on the saliency grid to `(B, 1, h, w)` log-odds on the flow's."""

    # Planes without an upper bound go through log(1 + value / unit), with these units: `Observation.fine`, then the
    # plate's distance, its two edges, its spread and its count, then the three running means and the steady speed.
    UNITS = (0.03, 0.03, 0.3, 0.1, 0.03, 0.02, 0.03, 0.03, 0.02, 2.0, 0.02, 0.02, 0.1, 0.1)

    units: Tensor

    def __init__(self, widths: tuple[int, ...] = (16, 24, 32, 32)) -> None:
        super().__init__()
        self.body, self.out = UNet(4 * (len(self.UNITS) + 5) + 9, list(widths), widths[0]), Convolution(widths[0], 4, 1)
        self.register_buffer("units", torch.tensor(self.UNITS).view(-1, 1, 1), persistent=False)

    def forward(self, unbounded: list[Tensor], fine: list[Tensor], coarse: list[Tensor]) -> Tensor:
        planes = torch.cat([(torch.cat(unbounded, 1) / self.units).log1p()] + fine, 1)
        planes = torch.cat([F.pixel_unshuffle(planes, 2)] + coarse, 1)
        return F.pixel_shuffle(self.out(self.body([planes], None)), 2)


class BeliefFilter(Stage):
    """Carry the last belief along the flow, and let a small network revise it by what this frame shows.

    Beside the `Observation`, the network reads how the frame differs from the plate, how familiar its colours are,
    and how each pixel has moved of late. Ripples go to and fro, and so cancel out in a mean of the flow.

    Args:
        network: in place of the one that ships.
        patience: how many frames without motion an object outlasts for each frame with it.
        prior: the log-odds that the saliency's peak adds to the network's while the camera moves. The plate is then
            poor, and the network alone gives up on slow things of a kind that it was not fitted on.
    """

    SAVED_FRAMES = 30  # The most frames with motion that earn `patience`.
    AT_REST = 0.25  # Below this speed against the camera, in pixels, the plate may overrule the network.
    MATCHED = 0.08  # The mismatch along the flow up to which a pixel is what it was,
    LASTING = 0.2  # and the share of the belief that must be so. Otherwise the objects have gone, with their credit.
    SALIENCY_RATE = 0.25  # The share of the running saliency that a frame with clear motion renews.
    LEAST_PEAK = 0.08  # A saliency that rises less above its mean is not raised to 1.
    EVEN = 0.35  # The share of the peak at which the `prior` adds nothing. Below that it takes away.
    MOTION_RATE = 0.2  # The share of the running motion that a frame renews.
    COLOUR_LEVELS = 8  # Bins along each of red, green and blue.
    COLOUR_RATE = 0.15  # The share of their counts that a frame renews.

    def __init__(self, network: BeliefNetwork | None = None, patience: float = 8.0, prior: float = 6.0) -> None:
        super().__init__()
        self.network, self.plate = network or BeliefNetwork(), RunningPlate()
        self.patience, self.prior = patience, prior
        if network is None:
            self.network.load_state_dict(torch.load(WEIGHTS, map_location="cpu", weights_only=True))

    def start(self, image: Tensor) -> BeliefState:
        """Return the belief at a shot's first `(B, 3, h, w)` image."""
        colours = image.new_zeros(len(image), int(self.COLOUR_LEVELS**3), 4)
        maps = image.new_zeros(len(image), 7, image.shape[2], image.shape[3])
        return BeliefState(maps, self.plate.start(image), colours, image.new_zeros(len(image)))

    def restarted(self, state: BeliefState, image: Tensor, is_cut: Tensor) -> BeliefState:
        """Return `start(image)` if the scalar `is_cut` is true, and otherwise `state`, without reading that back."""
        maps, colours, credit = [one.masked_fill(is_cut, 0.0) for one in [state.maps, state.colours, state.credit]]
        return BeliefState(maps, torch.where(is_cut, self.plate.start(image), state.plate), colours, credit)

    def has_lasted(self, before: Tensor, carried: Tensor, mismatch: Tensor) -> Tensor:
        """Return `(B,)`: whether enough of the belief `before` is found again when it is `carried` along the flow."""
        return before.addcmul(carried, mismatch < self.MATCHED, value=-1 / self.LASTING).sum([1, 2, 3]) <= 0

    def familiarity(self, colours: Tensor, bins: Tensor) -> Tensor:
        """Return `(B, 2, h, w)`: a quarter of the log-odds that a pixel's colour is an object's, and is salient."""
        inside, outside = colours.log1p().mT.chunk(2, 1)
        odds = (inside - outside) / 4
        return odds.gather(2, bins.flatten(1)[:, None].expand(-1, 2, -1)).unflatten(2, bins.shape[1:])

    def counted(self, colours: Tensor, bins: Tensor, maps: Tensor) -> Tensor:
        counts = region_sums(torch.cat([maps, 1 - maps], 1), bins.int(), colours.shape[1])[..., :4]
        return torch.lerp(colours, counts, self.COLOUR_RATE)

    def peaks(self, maps: Tensor) -> Tensor:
        """Return what rises above the mean of each map, from 0 to 1."""
        above = (maps - maps.mean([2, 3], keepdim=True)).relu()
        return above / above.amax([2, 3], keepdim=True).clamp(min=self.LEAST_PEAK)

    def forward(self, state: BeliefState, seen: Observation, fused: Tensor) -> tuple[BeliefState, Tensor]:
        """Take in a frame, with its `(B, 1, ., .)` `fused` saliency. Also returns the network's log-odds."""
        credit = state.credit.add(seen.clarity, alpha=self.patience + 1).sub(1)
        credit, clarity = credit.clamp(0, self.SAVED_FRAMES * self.patience), seen.clarity.view(-1, 1, 1, 1)
        past, saliency, motion = warp(state.maps, seen.flow).split([1, 1, 5], 1)
        saliency = torch.lerp(saliency, F.interpolate(fused, past.shape[2:]), self.SALIENCY_RATE * clarity)
        salient = self.peaks(saliency)
        motion = torch.lerp(motion, torch.cat([seen.fine[:, :3], seen.flow - seen.camera], 1), self.MOTION_RATE)
        steady_speed = torch.hypot(motion[:, 3:4], motion[:, 4:])
        view, bins = self.plate(state.plate, seen.image, seen.camera, past), colour_bins(seen.image, self.COLOUR_LEVELS)
        logits = self.network(
            [seen.fine, view.distance, view.edges, view.plate[:, 3:], motion[:, :3], steady_speed],
            [past, salient, view.excess, self.familiarity(state.colours, bins)],
            [seen.coarse, seen.raw, seen.refined, fused, clarity.expand_as(fused)],
        )
        is_panning = seen.camera[:, :1, :1, :1] != 0  # A fixed camera's flow is exactly zero.
        belief = logits.detach().addcmul(salient - self.EVEN, is_panning, value=self.prior).sigmoid()
        # In the first frame with motion the flow also spills over where a thing stood, so it vouches for nothing.
        at_rest = seen.fine[:, 2:3] * torch.minimum(clarity, state.credit.view(-1, 1, 1, 1)) < self.AT_REST
        belief = belief.masked_fill(at_rest & self.plate.is_ground(view, seen.image, belief), 0.0)
        belief = torch.minimum(belief, credit.view(-1, 1, 1, 1))
        plate = self.plate.renewed(view, seen.image, belief)
        colours = self.counted(state.colours, bins, torch.cat([belief, salient], 1))
        credit = credit * self.has_lasted(state.maps[:, :1], past, seen.fine[:, 1:2])
        return BeliefState(torch.cat([belief, saliency, motion], 1), plate, colours, credit), logits
