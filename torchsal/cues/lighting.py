"""The light under which a picture of the background was taken, against another's."""

import torch
from torch import Tensor

from ..ops import blur, resize
from ..runtime.stage import Stage


class Lighting(Stage):
    """Find the gain that takes one picture to another: one for each colour, and then a smooth field on top."""

    BLACK = 0.05  # Gains act on values plus this, so that the darkest do not decide them.
    SHRINK = 4  # The field is this many times smaller than the source.
    TOLERANCES = (0.15, 0.07)  # On the logarithm of the gain, narrowing as the estimate improves.
    FIELD_TOLERANCES = (0.07, 0.05)
    FIELD_PRIOR = 0.05  # The weight of no local change. It serves under an object.

    def inliers(self, misfit: Tensor, weights: Tensor, tolerance: float) -> Tensor:
        squares = misfit.square().sum(1, keepdim=True)
        return weights / torch.rsub(squares, 1.0, alpha=-1 / (3 * tolerance**2)).square()

    def mean(self, ratios: Tensor, weights: Tensor) -> Tensor:
        return (ratios * weights).sum([2, 3], keepdim=True) / (weights.sum([2, 3], keepdim=True) + 1e-9)

    def forward(self, source: Tensor, target: Tensor, weights: Tensor) -> Tensor:
        """Take `(n, 3, ., .)` pictures, of which `target` may be one for several, and `(n, 1, ., .)` weights."""
        height, width = max(source.shape[2] // self.SHRINK, 1), max(source.shape[3] // self.SHRINK, 1)
        wanted = (resize(target, height, width) + self.BLACK).log()
        ratios = (resize(source, height, width) + self.BLACK).log().unflatten(0, [target.shape[0], -1])
        ratios, weights = (wanted[:, None] - ratios).flatten(0, 1), resize(weights, height, width)
        overall = self.mean(ratios, weights)
        for tolerance in self.TOLERANCES:
            overall = self.mean(ratios, self.inliers(ratios - overall, weights, tolerance))
        ratios, field = ratios - overall, torch.zeros_like(overall)
        for tolerance in self.FIELD_TOLERANCES:
            counted = self.inliers(ratios - field, weights, tolerance)
            sums, total = blur(blur(blur(torch.cat([ratios * counted, counted], 1)), 2), 4).split([3, 1], 1)
            field = sums / (total + self.FIELD_PRIOR)
        return (overall + field).exp()

    def relit(self, pictures: Tensor, gains: Tensor) -> Tensor:
        """Return `gains * (pictures + BLACK) - BLACK`, which `lerp` finds in one pass."""
        gains = resize(gains, pictures.shape[2], pictures.shape[3])
        return torch.lerp(pictures.new_full([1], -self.BLACK), pictures, gains)
