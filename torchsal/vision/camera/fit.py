"""The camera's motion between two frames, as a quadratic function of position that is fitted to the flow."""

import torch
from torch import Tensor

from ...ops.surfaces import fit_quadratic, quadratic, quadratic_image
from ...runtime.stage import Stage
from ..tensors import batch_index, median, ramp, smooth_norm, systematic_sample


def normalise_points(points: Tensor, height: int, width: int) -> Tensor:
    """Scale `(..., 2)` points, in short sides from the top left corner, to run from -1 to 1 across the frame."""
    scale, (x, y) = 2 * min(height, width), points.unbind(-1)
    return torch.stack([x * (scale / width), y * (scale / height)], -1) - 1


def border_prior(points: Tensor, decay: float = 3.3) -> Tensor:
    """Weigh `(..., 2)` normalised points as likely background: 1 at the frame's edge, `exp(-decay)` at its centre."""
    return torch.rsub(torch.linalg.vector_norm(points, float("inf"), -1), -decay, alpha=-decay).exp_()


def camera_flow(fit: Tensor, like: Tensor) -> Tensor:
    """Return the `(B * P, 2, h, w)` flow of a `(B, P, 6, 2)` fit, at the size of `like`, `(..., h, w)`."""
    return quadratic_image(fit.flatten(0, 1), like.shape[-2], like.shape[-1])


def spatial_spread(points: Tensor, weights: Tensor) -> Tensor:
    """Return the `(B,)` weighted deviation of `(B, N, 2)` points along their wider axis: 0.58 for a whole frame."""
    shares = (weights / (weights.sum(1, keepdim=True) + 1e-12))[..., None]
    mean = (shares * points).sum(1, keepdim=True)
    return ((shares * (points - mean).square()).sum(1).amax(1) + 1e-6).sqrt()


class CameraFit(Stage):
    """Fit the camera's motion robustly to the flow of the regions that probably show the background.

    A fit to all of them follows an object that fills the frame. So a second fit starts from the shift on which most
    regions agree closely, as the parts of a living thing do not. The fit with more close inliers wins.

    Args:
        iterations: the rounds of reweighting in each fit.
        second_fit: whether to try the second fit. Frames that are aligned already do not need it.
    """

    OUTSIDE_WEIGHT = 0.01  # The weight of a region whose flow leaves the frame, where it cannot be checked.
    TEXTURE_MIDPOINT = 0.01  # The gradient at which a region has half its weight.
    TEXTURE_SPREAD = (0.28, 0.36)  # The `spatial_spread` of texture up to which the fit is 0, and from which it counts.
    BORDER_DECAY = 3.3  # The decay of a second `border_prior`, under which the two fits are compared.
    CANDIDATE_SHIFTS = 16  # The number of regions whose flow is tried as the camera's shift.
    TOLERANCE = (0.03, 0.1)  # The distance in pixels within which two flows agree: at rest, and at most.
    TOLERANCE_BY_SPEED = 0.05  # The share of the flow's length that is added to the tolerance.
    WINNING_MARGIN = 1.2  # The factor by which the second fit must beat the first.

    def __init__(self, iterations: int = 6, second_fit: bool = True) -> None:
        super().__init__()
        self.iterations, self.second_fit = iterations, second_fit

    def agreement(self, flow: Tensor, other: Tensor, squared_tolerance: Tensor) -> Tensor:
        """Return 1 where two `(..., 2)` flows are equal, and 0.5 where they differ by the tolerance."""
        return squared_tolerance / (squared_tolerance + (flow - other).square().sum(-1))

    def dominant_shift(self, flow: Tensor, weights: Tensor, squared_tolerance: Tensor) -> Tensor:
        """Return the `(B, 1, 2)` shift that most of the `(B, N, 2)` flow agrees with, by `(B, N)` weights."""
        shifts = batch_index(flow, systematic_sample(weights, self.CANDIDATE_SHIFTS))
        x_errors, y_errors = (shifts.mT[:, :, :, None] - flow.mT.contiguous()[:, :, None]).square().unbind(1)
        votes = (weights[:, None] / (squared_tolerance[:, None] + x_errors + y_errors)).sum(2)
        return batch_index(shifts, votes.argmax(1, keepdim=True))

    def fit_twice(self, points: Tensor, flow: Tensor, weights: Tensor) -> Tensor:
        """Return the `(B, 6, 2)` better of two fits: one to all regions, and one to those of the dominant shift."""
        border_weights = weights * border_prior(points, self.BORDER_DECAY)
        tolerance = self.TOLERANCE[0] + self.TOLERANCE_BY_SPEED * median(smooth_norm(flow))
        squared_tolerance = tolerance.clamp(max=self.TOLERANCE[1]).square()
        shift = self.dominant_shift(flow, border_weights, squared_tolerance)
        both_weights = torch.cat([weights, weights * self.agreement(flow, shift, squared_tolerance).square()])
        fits = fit_quadratic(points.repeat(2, 1, 1), flow.repeat(2, 1, 1), both_weights, self.iterations)
        fits = fits.unflatten(0, [2, -1])
        inliers = (self.agreement(flow, quadratic(points) @ fits, squared_tolerance) * border_weights).sum(2).unbind(0)
        return torch.where((inliers[1] > self.WINNING_MARGIN * inliers[0]).view(-1, 1, 1), fits[1], fits[0])

    def forward(self, points: Tensor, flow: Tensor, areas: Tensor, texture: Tensor, visible: Tensor) -> Tensor:
        """Return the `(B, P, 6, 2)` fit for `camera_flow`, from `N` regions of each frame to `P` partner frames.

        Args:
            points: `(B, N, 2)`, the regions' centres, from -1 to 1.
            flow: `(B, P, N, 2)`, their mean flow in pixels.
            areas: `(B, N)`, their sizes.
            texture: `(B, N)`, their mean gradient.
            visible: `(B, N)`, the share of their pixels that the flow keeps inside the frame.
        """
        count = flow.shape[1]
        textured = texture.square() / (texture.square() + self.TEXTURE_MIDPOINT**2)
        # If all texture lies in one spot, it is an object on a plain background, and the camera is taken to be at rest.
        is_widespread = ramp(spatial_spread(points, areas * textured**4), *self.TEXTURE_SPREAD).view(-1, 1, 1, 1)
        weights = border_prior(points) * areas * (visible + self.OUTSIDE_WEIGHT) * textured
        frames = torch.arange(flow.shape[0] * count, device=flow.device) // count
        points, weights, flow = points[frames], weights[frames], flow.flatten(0, 1)
        if self.second_fit:
            fit = self.fit_twice(points, flow, weights)
        else:
            fit = fit_quadratic(points, flow, weights, self.iterations)
        return fit.unflatten(0, [-1, count]) * is_widespread
