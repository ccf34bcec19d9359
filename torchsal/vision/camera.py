"""Motion that the camera does not explain."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops import Superpixels, blur, gradient_norm, region_means, resize, warp
from ..ops.colour import opponent
from ..ops.flow import exposure_ratio
from ..ops.grids import labels_at, pixel_grid, stays_inside
from .batched import length, median, ramp
from .stage import Stage


class Motion(NamedTuple):
    """Per superpixel, in pixels of the flow's grid. Of `P` partner frames, the one that shows less counts.

    Attributes:
        flow: `(..., N, P, 2)`, the mean flow.
        residual: `(..., N)`, the length of the flow that is left after the camera's.
        gain: `(..., N)`, how much better the flow matches the frames than the camera's motion does.
        share: `(..., N)`, that gain as a share of the camera's mismatch.
        clarity: `(...)` in [0, 1], how sure it is that anything in the frame moves by itself.
        camera: `(..., P, 6, 2)`, the fit, for `camera_flow`.
    """

    flow: Tensor
    residual: Tensor
    gain: Tensor
    share: Tensor
    clarity: Tensor
    camera: Tensor


def from_middle(places: Tensor, height: int, width: int) -> Tensor:
    """Turn `(..., 2)` places, in short sides from the top left corner, into [-1, 1] across the frame."""
    short = 2 * min(height, width)
    return torch.stack([places[..., 0] * (short / width), places[..., 1] * (short / height)], -1) - 1


def _quadratic(places: Tensor) -> Tensor:
    x, y = places.unbind(-1)
    return torch.stack([torch.ones_like(x), x, y, x * x, x * y, y * y], -2).mT


def fit_camera(
    places: Tensor,
    flow: Tensor,
    weights: Tensor,
    iterations: int,
    stiffness: float = 1e-4,
    noise: float = 0.05,
    convex: int = 3,
) -> Tensor:
    """Fit a quadratic to the flow, ignoring outliers. Returns `(B, P, 6, 2)`.

    Args:
        places: `(B, N, 2)` from `from_middle`.
        flow: `(B, P, N, 2)`.
        weights: `(B, N)`, which sum to 1.
        iterations: of reweighting.
        stiffness: holds the quadratic terms back. Cameras mostly shift, turn and zoom, and unchecked those terms
            would bend to a large object.
        noise: the error of the flow in pixels, below which nothing is an outlier.
        convex: the first iterations use a loss with one minimum. The later ones can then let outliers go.
    """
    count = flow.shape[1]
    terms, prior = _quadratic(places).double().repeat_interleave(count, 0), weights.repeat_interleave(count, 0)[:, None]
    target, turned = flow.double().flatten(0, 1), terms.mT
    ridge = torch.diag(1e-8 + stiffness * (torch.arange(6, device=terms.device) > 2).double())
    weighted, fit = turned * prior, target
    for iteration in range(iterations):
        if iteration > 0:
            squares = torch.baddbmm(target, terms, fit, alpha=-1).square().sum(2).unsqueeze(1)
            spread = 1 + squares / ((median(squares) + 1e-10).sqrt() + noise).square()
            weighted = turned * (prior / (spread.sqrt() if iteration < convex else spread))
        fit = torch.linalg.inv_ex(torch.baddbmm(ridge, weighted, terms))[0].bmm(weighted.bmm(target))
    return fit.to(flow.dtype).unflatten(0, [-1, count])


def _extent(places: Tensor, weights: Tensor) -> Tensor:
    """Return the `(B,)` standard deviation of `(B, N, 2)` places along their wider axis; 0.58 for a whole frame."""
    shares = (weights / (weights.sum(1, keepdim=True) + 1e-12))[:, None]
    return ((shares @ places.square() - (shares @ places).square()).amax([1, 2]) + 1e-6).sqrt()


def camera_flow(fit: Tensor, like: Tensor) -> Tensor:
    """Return the `(B * P, 2, h, w)` flow of a `fit_camera` result, on the grid of `like`."""
    height, width = like.shape[-2], like.shape[-1]
    grid = from_middle((pixel_grid(like).flatten(2).mT + 0.5) / min(height, width), height, width)
    return (fit.mT @ _quadratic(grid).mT).view(-1, 2, height, width)


class CameraCompensation(Stage):
    """Fit the camera's motion, mostly to the frame's rim, and measure what moves against it.

    Flow is a guess where there is no texture, so a region counts as moving only as far as its own flow matches the
    frames better than the camera's motion does.
    """

    SHADING = 0.7  # The share of the local mean that is taken off before frames are compared; lighting changes it.
    RIM_FADING = 3.3  # A superpixel's say in the fit falls by e to this power from the frame's edge to its middle.
    LEAVING_SAY = 0.01  # The say of a superpixel whose flow leaves the frame, where it cannot be checked.
    HALF_TEXTURED = 0.01  # The gradient at which a superpixel has half its say.
    COMPACT_EXTENT = 0.28  # If all texture lies within this `_extent`, it is an object and the camera is at rest.
    WIDE_EXTENT = 0.36  # From this one on, the fit counts in full.
    RESAMPLING_GAIN = 0.1  # The gain, for each unit of texture, that resampling alone can leave.
    NOISE_GAIN = 0.5  # The gain, for each unit of the flow's own mismatch, that fitting noise can leave.
    SHARE_FLOOR = 0.003  # A mismatch below this is too small for the gain's share of it to mean much.
    PROOF_FLOOR = 0.01  # The same for the proof, which must be safer.
    HALF_MOVING = 0.15  # The residual, in pixels, at which a superpixel gives half its proof.
    WITNESSES = 2  # The proof is the mean of this many best superpixels, since one may be chance.
    NO_PROOF = 0.06  # Still scenes under noise and flicker stay below this, which is clarity 0.
    FULL_PROOF = 0.16  # Clarity 1.

    def __init__(self, iterations: int = 6) -> None:
        super().__init__()
        self.iterations = iterations

    def detail(self, frames: Tensor, height: int, width: int) -> Tensor:
        sized = frames.shape[2] == height and frames.shape[3] == width
        image = opponent(frames if sized else resize(frames, height, width))
        return image.sub(blur(image, 2), alpha=self.SHADING)

    def fit(self, places: Tensor, flow: Tensor, areas: Tensor, texture: Tensor, visible: Tensor) -> Tensor:
        """Fit the camera to the `(B, P, N, 2)` flow of the superpixels that can be trusted to show the background."""
        rim = torch.exp(-self.RIM_FADING * (1 - places.abs().amax(2)))
        textured = texture.square() / (texture.square() + self.HALF_TEXTURED**2)
        say = rim * areas * (visible + self.LEAVING_SAY) * textured
        fit = fit_camera(places, flow, say / (say.sum(1, keepdim=True) + 1e-12), self.iterations)
        extent = _extent(places, areas * textured**4)
        return fit * ramp(extent, self.COMPACT_EXTENT, self.WIDE_EXTENT).view(-1, 1, 1, 1)

    def mismatches(self, own: Tensor, others: Tensor, camera: Tensor, flow: Tensor, inside: Tensor) -> Tensor:
        """Return `(B, 2 * P, h, w)`: each partner's difference under the camera's motion, then the flow."""
        batch, height, width = own.shape[0], own.shape[2], own.shape[3]
        shared, own = stays_inside(camera) & inside, own.repeat_interleave(others.shape[0] // batch, 0)
        by_camera, by_flow = warp(others, camera), warp(others, flow)
        exposure = exposure_ratio(own[:, :1], by_camera[:, :1], shared)
        errors = [
            ((aligned * exposure - own).abs().sum(1, keepdim=True) * shared).view(batch, -1, height, width)
            for aligned in [by_camera, by_flow]
        ]
        return torch.cat(errors, 1)

    def clarity(self, unexplained: Tensor, residual: Tensor, areas: Tensor) -> Tensor:
        sized = (areas * areas.shape[1]).clamp(max=1)  # A sliver of a superpixel proves little.
        proofs = unexplained * sized * residual / (residual + self.HALF_MOVING)
        return ramp(proofs.topk(min(self.WITNESSES, areas.shape[1]), 1)[0].mean(1), self.NO_PROOF, self.FULL_PROOF)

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
        residual = length(by_partner - _quadratic(places)[:, None] @ fit).amin(1) * (texture > 0)

        errors = self.mismatches(own, other, camera_flow(fit, flow), pair_flow, inside)
        camera_error, flow_error = region_means(errors, labels, regions).chunk(2, 2)
        gain, mismatch = (camera_error - flow_error).amin(2).clamp(min=0), camera_error.amin(2)
        unexplained = (gain - self.RESAMPLING_GAIN * texture - self.NOISE_GAIN * flow_error.amin(2)).clamp(min=0)
        clarity = self.clarity(unexplained / (mismatch + self.PROOF_FLOOR), residual, superpixels.areas)
        return Motion(mean_flow, residual, gain, gain / (mismatch + self.SHARE_FLOOR), clarity, fit)
