"""Motion that the camera does not explain."""

from typing import NamedTuple

import torch
from torch import Tensor

from ...ops import Superpixels, blur, gradient_norm, region_means, resize, stays_inside, warp
from ...ops.colour import opponent
from ...ops.flow import exposure_ratio
from ...ops.grids import labels_at
from ...ops.surfaces import quadratic
from ...runtime.stage import Stage
from ..batched import length, median, ramp
from .fit import CameraFit, camera_flow, from_middle, rim_weights


class Motion(NamedTuple):
    """Per superpixel, in pixels of the flow's grid. Of `P` partner frames, the one that shows less counts.

    Attributes:
        flow: `(..., N, P, 2)`, the mean flow.
        residual: `(..., N)`, the length of the flow that is left after the camera's.
        gain: `(..., N)`, how much better the flow matches the frames than the camera's motion does.
        share: `(..., N)`, that gain as a share of the camera's mismatch.
        proof: `(..., N)` in [0, 1], that share beyond what noise could give, for what moves.
        clarity: `(...)` in [0, 1], how sure it is that anything in the frame moves by itself.
        camera: `(..., P, 6, 2)`, the fit, for `camera_flow`.
        mismatch: `(..., 3, h, w)`, each pixel's difference from its partners: the least under the camera's motion,
            the least under the flow, and the greatest under the camera's motion.
    """

    flow: Tensor
    residual: Tensor
    gain: Tensor
    share: Tensor
    proof: Tensor
    clarity: Tensor
    camera: Tensor
    mismatch: Tensor


def clarity_of(proof: Tensor, witnesses: int = 2, none: float = 0.05, full: float = 0.15) -> Tensor:
    """Return how sure it is that anything moves, in [0, 1], from the `(..., N)` `proof` of a frame's superpixels.

    It takes the mean of the best `witnesses`, all of which must show something, since one may be chance.
    Still scenes stay below `none`.
    """
    best = proof.topk(min(witnesses, proof.shape[-1]), -1)[0]
    return ramp(torch.minimum(best.mean(-1), 3 * best[..., -1]), none, full)


def in_margins(like: Tensor, margin: float) -> Tensor:
    """Return `(H, 1)` bool: the rows of `like` that lie over `margin` from the middle, where the edge is 1."""
    height = like.shape[-2]
    return (torch.arange(1 - height, height, 2, device=like.device).abs() > margin * height)[:, None]


class CameraCompensation(Stage):
    """Fit the camera's motion, and measure what moves against it.

    Flow is a guess where there is no texture, so a region counts as moving only as far as its own flow matches the
    frames better than the camera's motion does.
    """

    SHADING = 0.7  # The share of the local mean that is taken off before frames are compared; lighting changes it.
    MARGIN = 0.55  # Stamps and logos lie farther than this from the middle row, where the frame's edge is 1.
    RESAMPLING_GAIN = 0.1  # The gain, for each unit of texture, that resampling alone can leave.
    NOISE_GAIN = 0.5  # The gain, for each unit of the flow's own mismatch, that fitting noise can leave.
    UPHEAVAL_GAIN = 1.0  # The same for the frame's median mismatch, which a flash or a dissolve raises.
    SHARE_FLOOR = 0.003  # A mismatch below this is too small for the gain's share of it to mean much.
    PROOF_FLOOR = 0.01  # The same for the proof, which must be safer.
    ROUNDING = 0.25  # An encoder misplaces blocks by up to this share of a pan's step, or of a pixel if that is less.
    HALF_MOVING = 0.15  # The residual beyond that, in pixels, at which a superpixel gives half its proof.

    def __init__(self, iterations: int = 6, rival: bool = True) -> None:
        super().__init__()
        self.fit = CameraFit(iterations, rival)

    def detail(self, frames: Tensor, height: int, width: int) -> Tensor:
        sized = frames.shape[2] == height and frames.shape[3] == width
        image = opponent(frames if sized else resize(frames, height, width))
        return image.sub(blur(image, 2), alpha=self.SHADING)

    def mismatches(self, own: Tensor, others: Tensor, camera: Tensor, flow: Tensor, inside: Tensor) -> Tensor:
        """Return `(B, 3 * P, h, w)` differences from each partner.

        They are under the camera's motion; under that or, in the margins, under none, which suits a stamp; and under
        the flow.
        """
        batch, height, width = own.shape[0], own.shape[2], own.shape[3]
        shared, own = stays_inside(camera) & inside, own.repeat_interleave(others.shape[0] // batch, 0)
        moved = warp(others, camera)
        exposure = exposure_ratio(own[:, :1], moved[:, :1], shared)
        negated, shared = -own, shared.to(own.dtype)
        by_camera, at_rest, by_flow = [
            negated.addcmul(aligned, exposure).abs_().sum(1, keepdim=True).mul_(shared)
            for aligned in [moved, others, warp(others, flow)]
        ]
        stamped = in_margins(own, self.MARGIN) & (blur(at_rest) < blur(by_flow) + self.SHARE_FLOOR)
        errors = [by_camera, torch.minimum(torch.where(stamped, at_rest, by_camera), by_camera), by_flow]
        return torch.cat([error.view(batch, -1, height, width) for error in errors], 1)

    def forward(self, frames: Tensor, others: Tensor, flow: Tensor, superpixels: Superpixels) -> Motion:
        """Take `(B, 3, H, W)` frames, `(B, P, 3, H, W)` partners and the `(B, P, 2, h, w)` flow to them."""
        batch, count, height, width = flow.shape[0], flow.shape[1], flow.shape[3], flow.shape[4]
        labels, regions = labels_at(superpixels.labels, height, width), superpixels.areas.shape[1]
        own, other = self.detail(frames, height, width), self.detail(others.flatten(0, 1), height, width)
        pair_flow = flow.flatten(0, 1)
        inside = stays_inside(pair_flow)
        kept = inside.view(batch, count, height, width).all(1, keepdim=True).to(flow.dtype)
        means = region_means(torch.cat([gradient_norm(own), kept, flow.flatten(1, 2)], 1), labels, regions)
        texture, visible, mean_flow = means[..., 0], means[..., 1], means[..., 2:].unflatten(2, [count, 2])

        places = from_middle(superpixels.centres, superpixels.labels.shape[1], superpixels.labels.shape[2])
        by_partner = mean_flow.transpose(1, 2)
        fit = self.fit(places, by_partner, superpixels.areas, texture, visible)
        expected = quadratic(places)[:, None] @ fit

        errors = self.mismatches(own, other, camera_flow(fit, flow), pair_flow, inside)
        camera_error, ground_error, flow_error = region_means(errors, labels, regions).chunk(3, 2)
        gain, mismatch = (ground_error - flow_error).amin(2).clamp(min=0), ground_error.amin(2)
        unstamped = (mismatch + self.PROOF_FLOOR) / (camera_error.amin(2) + self.PROOF_FLOOR)
        residual = length(by_partner - expected).amin(1) * (texture > 0) * unstamped.square()

        flow_error = flow_error.amin(2)
        chance = flow_error.mul(self.NOISE_GAIN).add(median(flow_error), alpha=self.UPHEAVAL_GAIN)
        chance = chance.add(texture, alpha=self.RESAMPLING_GAIN)
        unexplained = (gain - chance).clamp(min=0) / (mismatch + self.PROOF_FLOOR)
        rounding = self.ROUNDING * (1 + rim_weights(places))  # At the rim, the fit itself is less sure.
        moved = (residual - rounding * length(expected).amin(1).clamp(max=1)).clamp(min=0)
        sized = (superpixels.areas * regions).clamp(max=1)  # A sliver of a superpixel proves little.
        proof = unexplained * sized * moved / (moved + self.HALF_MOVING)
        errors = errors.view(batch, 3, count, height, width)
        by_pixel = torch.cat([errors[:, ::2].amin(2), errors[:, :1].amax(2)], 1)
        share = gain / (mismatch + self.SHARE_FLOOR)
        return Motion(mean_flow, residual, gain, share, proof, clarity_of(proof), fit, by_pixel)
