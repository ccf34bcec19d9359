"""Measuring the motion that the camera does not explain."""

from typing import NamedTuple

import torch
from torch import Tensor

from ...ops import Superpixels, blur, gradient_norm, region_means, resize, stays_inside, warp
from ...ops.colour import opponent
from ...ops.flow import exposure_ratio
from ...ops.grids import labels_at
from ...ops.surfaces import quadratic
from ...runtime.stage import Stage
from ..tensors import median, ramp, smooth_norm
from .fit import CameraFit, border_prior, camera_flow, normalise_points


class Motion(NamedTuple):
    """The camera's motion to `P` partner frames, and the motion of each of `N` superpixels against it.

    Lengths are in pixels of the flow. A mismatch is the photometric error between a frame and its warped partner.
    Where a field has no axis `P`, it is the least over the partners.

    Attributes:
        flow: `(..., N, P, 2)`, each superpixel's mean flow.
        residual: `(..., N)`, the length of the flow that is left after the camera's is subtracted.
        gain: `(..., N)`, how much lower the mismatch is under the flow than under the camera's motion.
        relative_gain: `(..., N)`, the gain divided by the mismatch under the camera's motion.
        significance: `(..., N)` in [0, 1], the part of that ratio which noise cannot explain, where there is motion.
        certainty: `(...)` in [0, 1], how sure it is that anything in the frame moves by itself.
        camera: `(..., P, 6, 2)`, the camera's motion, for `camera_flow`.
        mismatch: `(..., 3, h, w)`, each pixel's least mismatch under the camera's motion, its least under the flow,
            and its greatest under the camera's motion.
    """

    flow: Tensor
    residual: Tensor
    gain: Tensor
    relative_gain: Tensor
    significance: Tensor
    certainty: Tensor
    camera: Tensor
    mismatch: Tensor


def motion_certainty(significance: Tensor, count: int = 2, low: float = 0.05, high: float = 0.15) -> Tensor:
    """Return how sure it is that anything moves, in [0, 1], from the `(..., N)` significance of each region's motion.

    It ramps the mean of the best `count` regions from `low`, which still scenes stay under, to `high`. All of those
    regions must show some motion, since one may do so by chance.
    """
    best = significance.topk(min(count, significance.shape[-1]), -1)[0]
    return ramp(torch.minimum(best.mean(-1), 3 * best[..., -1]), low, high)


class CameraCompensation(Stage):
    """Fit the camera's motion, and measure what moves against it.

    Flow is a guess where there is no texture, so a region counts as moving only as far as its own flow matches the
    frames better than the camera's motion does.
    """

    SHADING = 0.7  # The share of the local mean, which lighting changes, that is subtracted before frames are compared.
    LOGO_MARGIN = 0.55  # Time stamps and logos lie farther than this from the middle row, where the frame's edge is 1.
    RESAMPLING_GAIN = 0.1  # The gain that resampling alone can give, for each unit of texture.
    NOISE_GAIN = 0.5  # The gain that fitting noise can give, for each unit of the mismatch under the flow.
    FLASH_GAIN = 1.0  # The gain that a flash or a dissolve can give, for each unit of the frame's median mismatch.
    MISMATCH_FLOOR = 0.003  # A mismatch under this is noise. It is added to the divisor of the relative gain.
    SIGNIFICANCE_FLOOR = 0.01  # The mismatch added to the divisor of the significance, which must be more cautious.
    ENCODER_ERROR = 0.25  # An encoder misplaces blocks by up to this share of a pan's step, or of a pixel if less.
    SPEED_MIDPOINT = 0.15  # The residual beyond an encoder's error, in pixels, at which the significance is halved.

    def __init__(self) -> None:
        super().__init__()
        self.fit = CameraFit()

    def high_pass(self, frames: Tensor, height: int, width: int) -> Tensor:
        """Return `(B, 3, height, width)` opponent colours of RGB frames, with most of their shading removed."""
        has_size = frames.shape[2] == height and frames.shape[3] == width
        image = opponent(frames if has_size else resize(frames, height, width))
        return image.sub(blur(image, 2), alpha=self.SHADING)

    def mismatches(self, images: Tensor, partners: Tensor, camera: Tensor, flow: Tensor, inside: Tensor) -> Tensor:
        """Return three mismatches of `(B, 3, h, w)` images with each of `B * P` partners, as `(B, 3 * P, h, w)`.

        The first is under the camera's flow. The second is the same, but lets a time stamp or logo in the top and
        bottom margins stand still. The third is under the measured `flow`, which is valid where `inside`.
        """
        batch, _, height, width = images.shape
        valid, images = stays_inside(camera) & inside, images.repeat_interleave(partners.shape[0] // batch, 0)
        warped = warp(partners, camera)
        exposure = exposure_ratio(images[:, :1], warped[:, :1], valid)
        negated, valid = -images, valid.to(images.dtype)
        by_camera, at_rest, by_flow = [
            negated.addcmul(aligned, exposure).abs_().sum(1, keepdim=True).mul_(valid)
            for aligned in [warped, partners, warp(partners, flow)]
        ]
        in_margins = torch.arange(1 - height, height, 2, device=images.device).abs() > self.LOGO_MARGIN * height
        is_logo = in_margins[:, None] & (blur(at_rest) < blur(by_flow) + self.MISMATCH_FLOOR)
        errors = [by_camera, torch.minimum(torch.where(is_logo, at_rest, by_camera), by_camera), by_flow]
        return torch.cat([error.view(batch, -1, height, width) for error in errors], 1)

    def forward(self, frames: Tensor, partners: Tensor, flow: Tensor, superpixels: Superpixels) -> Motion:
        """Take `(B, 3, H, W)` frames, their `(B, P, 3, H, W)` partners, and the `(B, P, 2, h, w)` flow to those."""
        batch, count, _, height, width = flow.shape
        labels, regions = labels_at(superpixels.labels, height, width), superpixels.areas.shape[1]
        images, partners = self.high_pass(frames, height, width), self.high_pass(partners.flatten(0, 1), height, width)
        pair_flow = flow.flatten(0, 1)
        inside = stays_inside(pair_flow)
        inside_all = inside.view(batch, count, height, width).all(1, keepdim=True).to(flow.dtype)
        means = region_means(torch.cat([gradient_norm(images), inside_all, flow.flatten(1, 2)], 1), labels, regions)
        texture, visible, mean_flow = means[..., 0], means[..., 1], means[..., 2:].unflatten(2, [count, 2])

        points = normalise_points(superpixels.centres, superpixels.labels.shape[1], superpixels.labels.shape[2])
        region_flow = mean_flow.transpose(1, 2)
        fit = self.fit(points, region_flow, superpixels.areas, texture, visible)
        expected_flow = quadratic(points)[:, None] @ fit

        errors = self.mismatches(images, partners, camera_flow(fit, flow), pair_flow, inside)
        camera_error, background_error, flow_error = region_means(errors, labels, regions).chunk(3, 2)
        gain, mismatch = (background_error - flow_error).amin(2).clamp(min=0), background_error.amin(2)
        not_logo = (mismatch + self.SIGNIFICANCE_FLOOR) / (camera_error.amin(2) + self.SIGNIFICANCE_FLOOR)
        residual = smooth_norm(region_flow - expected_flow).amin(1) * (texture > 0) * not_logo.square()

        flow_error = flow_error.amin(2)
        chance_gain = flow_error.mul(self.NOISE_GAIN).add(median(flow_error), alpha=self.FLASH_GAIN)
        chance_gain = chance_gain.add(texture, alpha=self.RESAMPLING_GAIN)
        excess_gain = (gain - chance_gain).clamp(min=0) / (mismatch + self.SIGNIFICANCE_FLOOR)
        rounding = self.ENCODER_ERROR * (1 + border_prior(points))  # At the frame's edge, the fit itself is less sure.
        speed = (residual - rounding * smooth_norm(expected_flow).amin(1).clamp(max=1)).clamp(min=0)
        size = (superpixels.areas * regions).clamp(max=1)  # A sliver of a superpixel proves little.
        significance = excess_gain * size * speed / (speed + self.SPEED_MIDPOINT)
        errors = errors.view(batch, 3, count, height, width)
        by_pixel = torch.cat([errors[:, ::2].amin(2), errors[:, :1].amax(2)], 1)
        relative_gain = gain / (mismatch + self.MISMATCH_FLOOR)
        certainty = motion_certainty(significance)
        return Motion(mean_flow, residual, gain, relative_gain, significance, certainty, fit, by_pixel)
