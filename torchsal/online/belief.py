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
        maps: `(B, 2, h, w)`: the probability of an object, and a running mean of the saliency along the flow.
        plate: see `RunningPlate`.
        colours: `(B, bins, 2)`, running counts of the colours on objects and on the ground.
        credit: `(B,)`, how many more frames without motion an object outlasts.
    """

    maps: Tensor
    plate: Tensor
    colours: Tensor
    credit: Tensor


class BeliefNetwork(Stage):
    """From planes on the flow's grid and on the saliency grid to `(B, 1, h, w)` log-odds on the flow's."""

    # Planes without an upper bound go through log(1 + value / unit), with these units: `Observation.fine`, then the
    # plate's distance, its two edges, its spread and its count.
    UNITS = (0.03, 0.03, 0.3, 0.1, 0.03, 0.02, 0.03, 0.03, 0.02, 2.0)

    units: Tensor

    def __init__(self, widths: tuple[int, ...] = (16, 24, 32, 32)) -> None:
        super().__init__()
        self.body, self.out = UNet(4 * (len(self.UNITS) + 4) + 9, list(widths), widths[0]), Convolution(widths[0], 4, 1)
        self.register_buffer("units", torch.tensor(self.UNITS).view(-1, 1, 1), persistent=False)

    def forward(self, unbounded: list[Tensor], fine: list[Tensor], coarse: list[Tensor]) -> Tensor:
        planes = torch.cat([(torch.cat(unbounded, 1) / self.units).log1p()] + fine, 1)
        planes = torch.cat([F.pixel_unshuffle(planes, 2)] + coarse, 1)
        return F.pixel_shuffle(self.out(self.body([planes], None)), 2)


class Belief(Stage):
    """Carry the last belief along the flow, and let a small network revise it by what this frame shows.

    Beside the `Observation`, the network reads how the frame differs from the plate, and how familiar its colours are.

    Args:
        network: in place of the one that ships.
        patience: how many frames without motion an object outlasts for each frame with it.
    """

    SAVED_FRAMES = 30  # The most frames with motion that earn `patience`.
    AT_REST = 0.25  # Below this speed against the camera, in pixels, the plate may overrule the network.
    MATCHED = 0.08  # The mismatch along the flow up to which a pixel is what it was,
    LASTING = 0.2  # and the share of the belief that must be so. Otherwise the objects have gone, with their credit.
    SALIENCY_RATE = 0.25  # The share of the running saliency that a frame with clear motion renews.
    COLOUR_LEVELS = 8  # Bins along each of red, green and blue.
    COLOUR_RATE = 0.15  # The share of their counts that a frame renews.
    COLOUR_PRIOR = 1.0  # Pixels for each side in a bin before any are counted.

    def __init__(self, network: BeliefNetwork | None = None, patience: float = 8.0) -> None:
        super().__init__()
        self.network, self.plate, self.patience = network or BeliefNetwork(), RunningPlate(), patience
        if network is None:
            self.network.load_state_dict(torch.load(WEIGHTS, map_location="cpu", weights_only=True))

    def start(self, image: Tensor) -> BeliefState:
        """Return the belief at a shot's first `(B, 3, h, w)` image."""
        colours = image.new_zeros(len(image), int(self.COLOUR_LEVELS**3), 2)
        return BeliefState(
            image.new_zeros(image[:, :2].shape), self.plate.start(image), colours, image.new_zeros(len(image))
        )

    def restarted(self, state: BeliefState, image: Tensor, is_cut: Tensor) -> BeliefState:
        """Return `start(image)` if the scalar `is_cut` is true, and otherwise `state`, without reading that back."""
        maps, colours, credit = [one.masked_fill(is_cut, 0.0) for one in [state.maps, state.colours, state.credit]]
        return BeliefState(maps, torch.where(is_cut, self.plate.start(image), state.plate), colours, credit)

    def has_lasted(self, before: Tensor, carried: Tensor, mismatch: Tensor) -> Tensor:
        """Return `(B,)`: whether enough of the belief `before` is found again when it is `carried` along the flow."""
        return before.addcmul(carried, mismatch < self.MATCHED, value=-1 / self.LASTING).sum([1, 2, 3]) <= 0

    def familiarity(self, colours: Tensor, bins: Tensor) -> Tensor:
        """Return `(B, 1, h, w)`: a quarter of the log-odds that each pixel's colour lies on an object."""
        odds = (colours + self.COLOUR_PRIOR).log().diff(dim=2)[..., 0] / -4
        return odds.gather(1, bins.flatten(1)).view(bins[:, None].shape)

    def counted(self, colours: Tensor, bins: Tensor, belief: Tensor) -> Tensor:
        counts = region_sums(torch.cat([belief, 1 - belief], 1), bins.int(), colours.shape[1])[..., :2]
        return torch.lerp(colours, counts, self.COLOUR_RATE)

    def forward(self, state: BeliefState, seen: Observation, fused: Tensor) -> tuple[BeliefState, Tensor]:
        """Take in a frame, with its `(B, 1, ., .)` `fused` saliency. Also returns the network's log-odds."""
        credit = state.credit.add(seen.clarity, alpha=self.patience + 1).sub(1)
        credit, clarity = credit.clamp(0, self.SAVED_FRAMES * self.patience), seen.clarity.view(-1, 1, 1, 1)
        past, saliency = warp(state.maps, seen.flow).chunk(2, 1)
        saliency = torch.lerp(saliency, F.interpolate(fused, past.shape[2:]), self.SALIENCY_RATE * clarity)
        view, bins = self.plate(state.plate, seen.image, seen.camera, past), colour_bins(seen.image, self.COLOUR_LEVELS)
        logits = self.network(
            [seen.fine, view.distance, view.edges, view.plate[:, 3:]],
            [past, saliency, view.excess, self.familiarity(state.colours, bins)],
            [seen.coarse, seen.raw, seen.refined, fused, clarity.expand_as(fused)],
        )
        belief = logits.detach().sigmoid()
        at_rest = seen.fine[:, 2:3] * clarity < self.AT_REST
        belief = belief.masked_fill(at_rest & self.plate.is_ground(view, seen.image, belief), 0.0)
        belief = belief * (credit > 0).view(-1, 1, 1, 1)
        plate, colours = self.plate.renewed(view, seen.image, belief), self.counted(state.colours, bins, belief)
        credit = credit * self.has_lasted(state.maps[:, :1], past, seen.fine[:, 1:2])
        return BeliefState(torch.cat([belief, saliency], 1), plate, colours, credit), logits
