"""Matching the lighting of one image to another's."""

import torch
from torch import Tensor

from ..ops import blur, inlier_terms, resize
from ..runtime.stage import Stage


class LightingFit(Stage):
    """Fit robustly the gains that take one image to another: one for each colour, times a smooth field."""

    BLACK_OFFSET = 0.05  # This is added to colours before a gain acts on them, so that the darkest do not decide it.
    FIELD_STRIDE = 4  # The field is this many times smaller than the source image.
    TOLERANCES = (0.15, 0.07)  # The error in log gain up to which a pixel counts, in each round of the global fit.
    FIELD_TOLERANCES = (0.07, 0.05)  # The error in log gain up to which a pixel counts, in each round of the field's.
    FIELD_PRIOR = 0.05  # The weight of a field of 1, which fills in under an object.

    def weighted_mean(self, terms: Tensor, prior: float) -> Tensor:
        """Return the `(n, 3, ., .)` means, from the sums of `inlier_terms`. `prior` is the weight of a mean of 0."""
        sums, total = terms.split([3, 1], 1)
        return sums / (total + prior)

    def forward(self, source: Tensor, target: Tensor, weights: Tensor) -> Tensor:
        """Return the `(n, 3, ., .)` gains from `(n, 3, h, w)` sources to their targets, by `(n, 1, ., .)` weights.

        There may be fewer targets than sources. Each then serves an equal number of consecutive ones.
        """
        height, width = max(source.shape[2] // self.FIELD_STRIDE, 1), max(source.shape[3] // self.FIELD_STRIDE, 1)
        log_target = (resize(target, height, width) + self.BLACK_OFFSET).log()
        log_source = (resize(source, height, width) + self.BLACK_OFFSET).log().unflatten(0, [target.shape[0], -1])
        log_ratios, weights = (log_target[:, None] - log_source).flatten(0, 1), resize(weights, height, width)
        log_gain = (log_ratios * weights).sum([2, 3], keepdim=True) / (weights.sum([2, 3], keepdim=True) + 1e-9)
        for tolerance in self.TOLERANCES:
            terms = inlier_terms(log_ratios, log_gain, weights, tolerance)
            log_gain = self.weighted_mean(terms.sum([2, 3], keepdim=True), 1e-9)
        log_ratios, field = log_ratios - log_gain, torch.zeros_like(log_gain)
        for tolerance in self.FIELD_TOLERANCES:
            terms = inlier_terms(log_ratios, field, weights, tolerance)
            field = self.weighted_mean(blur(blur(blur(terms), 2), 4), self.FIELD_PRIOR)
        return (log_gain + field).exp()

    def apply_gains(self, images: Tensor, gains: Tensor) -> Tensor:
        """Return `gains * (images + BLACK_OFFSET) - BLACK_OFFSET`, which `lerp` computes in one pass."""
        gains = resize(gains, images.shape[2], images.shape[3])
        return torch.lerp(images.new_full([1], -self.BLACK_OFFSET), images, gains)
