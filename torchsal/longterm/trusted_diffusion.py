"""Carrying the object from the frames that are trusted into the others, along the flow."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..cues.diffusion import Diffusion
from ..cues.evidence import Evidence
from ..runtime.stage import Stage, make_constant
from ..vision.scene import Scene
from ..vision.tensors import quantile, ramp, soft_mask


class Carried(NamedTuple):
    """What the trusted frames of `B` clips say of all `T` frames.

    Attributes:
        saliency: `(B, T, N)` in [0, 1]. It fades to 0 with the `reach`.
        has_object: `(B, T)` in [0, 1], whether each frame's own map marks anything.
        trust: `(B, T)` in [0, 1], the weight that each frame's own map had.
        reach: `(B, T)` in [0, 1], whether a trusted frame is near enough for the flow to lead there.
    """

    saliency: Tensor
    has_object: Tensor
    trust: Tensor
    reach: Tensor


def agreement(first: Tensor, second: Tensor, areas: Tensor, least_area: float = 1e-4) -> Tensor:
    """Return the `(...)` soft IoU of what two `(..., N)` maps mark, on superpixels of these `areas`."""
    first, second = soft_mask(first), soft_mask(second)
    shared, either = (torch.minimum(first, second) * areas).sum(-1), (torch.maximum(first, second) * areas).sum(-1)
    return (shared + least_area) / (either + least_area)


def frame_gaps(like: Tensor) -> Tensor:
    """Return the `(T, T)` distances between the frames of `(B, T, ...)` values, as floats of their type."""
    frames = torch.arange(like.shape[1], dtype=like.dtype, device=like.device)
    return (frames[:, None] - frames).abs()


class TrustedDiffusion(Stage):
    """Diffuse the low-level maps over superpixels of like colour and along the flow, each weighted by its trust.

    This stands for the low-rank coherency diffusion of the paper's predecessor. A map is trusted if it marks anything,
    and its sparse norm is small. A second pass also distrusts any that the first pass has contradicted.
    """

    USUAL_QUANTILE = 0.35  # The quantile of the sparse norms that stands for a sound frame, even if half are not.
    DOUBTFUL = 1.5  # A frame with this many times that norm has half its weight.
    STEEPNESS = 6  # The exponent on that ratio.
    SMALL_NORM = 1e-2  # Sparse norms below this are all alike.
    PEAK = (0.2, 0.6)  # The greatest value of a map that marks nothing, and the least of one that counts in full.
    AGREEMENT = (0.1, 0.6)  # The `agreement` with the first pass up to which a map is contradicted, and from which not.
    LEAST_TRUST = 0.02  # What a contradicted map keeps of its weight.
    REACH_FRAMES = 4.0  # A frame's reach falls by a factor of e over this many frames.

    def __init__(self) -> None:
        super().__init__()
        self.diffusion = make_constant(Diffusion(space=15.0, time=80.0, colour=22.0, gain=1.4, steps=30))
        self.diffusion.MIN_RANGE = 0.7  # A weaker carried map is not raised to 1. The object may have gone.

    def trust(self, has_object: Tensor, sparse: Tensor) -> Tensor:
        """Return each frame's weight in the first pass. All are `(B, T)`."""
        # Frames that mark nothing are alike, and there may be many. They must not set the standard.
        norms = torch.lerp(sparse.amax(1, keepdim=True), sparse, has_object) + self.SMALL_NORM
        return has_object / (1 + (norms / (self.DOUBTFUL * quantile(norms, self.USUAL_QUANTILE))) ** self.STEEPNESS)

    def forward(self, scene: Scene, saliency: Tensor, sparse: Tensor) -> Carried:
        has_object = ramp(saliency.amax(2), *self.PEAK)
        graph, trust = self.diffusion.graph(scene), self.trust(has_object, sparse)
        first = self.diffusion(Evidence(saliency, trust[..., None].expand_as(saliency)), graph)
        confirmed = ramp(agreement(saliency, first, scene.regions.areas), *self.AGREEMENT)
        trust = trust * confirmed.clamp(min=self.LEAST_TRUST)
        carried = self.diffusion(Evidence(saliency, trust[..., None].expand_as(saliency)), graph)
        nearness = (frame_gaps(trust) / -self.REACH_FRAMES).clamp(min=-30.0).exp()  # The clamp avoids slow denormals.
        reach = (trust / (trust.amax(1, keepdim=True) + 1e-6)) @ nearness
        reach = ramp(reach, 0.1, 0.6)
        return Carried(carried * reach[..., None], has_object, trust, reach)
