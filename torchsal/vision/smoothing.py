"""Edge-preserving smoothing."""

import math

import torch
from torch import Tensor

from ..ops.smooth import Smooth
from ..ops.stencils import Steps
from .stage import Stage


class DomainTransform(Stage):
    """The domain transform's recursive filter.

    Args:
        spatial: the blur's standard deviation where the guide is flat, as a fraction of the short side.
        colour: the L1 change in the guide that counts as that distance.
        passes: more passes leave fewer streaks.

    Example:
        >>> DomainTransform()(torch.rand(2, 3, 48, 64)).shape
        torch.Size([2, 3, 48, 64])
    """

    def __init__(self, spatial: float = 0.03, colour: float = 0.15, passes: int = 2) -> None:
        super().__init__()
        self.spatial, self.colour, self.passes = spatial, colour, passes
        self.steps, self.smooth = Steps(), Smooth()

    def forward(self, image: Tensor, guide: Tensor | None = None) -> Tensor:
        """Smooth `image`, `(B, C, H, W)`, but not across the edges of `guide`, which is `image` by default."""
        sigma = self.spatial * min(image.shape[2], image.shape[3])
        rate = math.sqrt(2 * (4.0**self.passes - 1) / 3) / 2.0 ** (self.passes - 1)
        change = self.steps(image if guide is None else guide, backward=True)
        links = torch.exp((change * (-rate / self.colour) - rate / sigma).clamp(min=-20.0))
        return self.smooth(image, links, self.passes)
