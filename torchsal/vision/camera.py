"""Motion that the camera does not explain."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops.grids import pixel_grid, stays_inside
from ..ops.resize import Resize
from ..ops.stencils import Blur, GradientNorm
from ..ops.warp import Warp
from .batched import length, quantile
from .colour import opponent
from .flow import exposure_ratio
from .stage import Stage
from .superpixels import RegionMeans, Superpixels, labels_at


class Motion(NamedTuple):
    """Per superpixel, in pixels of the flow's grid. Of `K` partner frames, the one that shows less counts.

    Attributes:
        flow: `(B, N, K, 2)`, the mean flow.
        residual: `(B, N)`, the length of the flow that is left after the camera's.
        gain: `(B, N)`, how much better the flow matches the frames than the camera's motion does.
        share: `(B, N)`, that gain as a share of the camera's mismatch.
        clarity: `(B,)` in [0, 1], how sure it is that anything in the frame moves by itself.
        camera: `(B, K, 6, 2)`, the fit, for `camera_flow`.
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


def fit_camera(places: Tensor, flow: Tensor, weights: Tensor, iterations: int) -> Tensor:
    """Fit a quadratic to `(B, K, N, 2)` flow at `(B, N, 2)` places, ignoring outliers. Returns `(B, K, 6, 2)`."""
    count = flow.shape[1]
    terms, prior = _quadratic(places).double().repeat_interleave(count, 0), weights.repeat_interleave(count, 0)[:, None]
    target, turned = flow.double().flatten(0, 1), terms.mT
    # Cameras mostly shift, turn and zoom. Unchecked, the quadratic terms would bend to a large object.
    ridge = torch.diag(1e-8 + 1e-4 * (torch.arange(6, device=terms.device) > 2).double())
    weighted, fit = turned * prior, target
    for iteration in range(iterations):
        if iteration > 0:
            squares = torch.baddbmm(target, terms, fit, alpha=-1).square().sum(2).unsqueeze(1)
            spread = 1 + squares / ((quantile(squares, 0.5) + 1e-10).sqrt() + 0.05).square()
            weighted = turned * (prior / (spread.sqrt() if iteration < 3 else spread))  # Convex, then redescending.
        fit = torch.linalg.inv_ex(torch.baddbmm(ridge, weighted, terms))[0].bmm(weighted.bmm(target))
    return fit.to(flow.dtype).unflatten(0, [-1, count])


def _extent(places: Tensor, weights: Tensor) -> Tensor:
    """Return the `(B,)` standard deviation of `(B, N, 2)` places along their wider axis; 0.58 for a whole frame."""
    shares = (weights / (weights.sum(1, keepdim=True) + 1e-12))[:, None]
    return ((shares @ places.square() - (shares @ places).square()).amax([1, 2]) + 1e-6).sqrt()


def camera_flow(fit: Tensor, like: Tensor) -> Tensor:
    """Return the `(B * K, 2, h, w)` flow of a `fit_camera` result, on the grid of `like`."""
    height, width = like.shape[-2], like.shape[-1]
    grid = from_middle((pixel_grid(like).flatten(2).mT + 0.5) / min(height, width), height, width)
    return (fit.mT @ _quadratic(grid).mT).view(-1, 2, height, width)


class CameraCompensation(Stage):
    """Fit the camera's motion, mostly to the frame's rim, and measure what moves against it.

    Flow is a guess where there is no texture, so a region counts as moving only as far as its own flow matches the
    frames better than the camera's motion does.
    """

    def __init__(self, iterations: int = 6) -> None:
        super().__init__()
        self.iterations = iterations
        self.resize, self.means = Resize(), RegionMeans()
        self.blur, self.gradient_norm, self.warp = Blur(), GradientNorm(), Warp()

    def detail(self, frames: Tensor, height: int, width: int) -> Tensor:
        sized = frames.shape[2] == height and frames.shape[3] == width
        image = opponent(frames if sized else self.resize(frames, height, width))
        return image.sub(self.blur(image, 2), alpha=0.7)

    def forward(self, frames: Tensor, others: Tensor, flow: Tensor, superpixels: Superpixels) -> Motion:
        """Take `(B, 3, H, W)` frames, `(B, K, 3, H, W)` partners and the `(B, K, 2, h, w)` flow to them."""
        batch, count, height, width = flow.shape[0], flow.shape[1], flow.shape[3], flow.shape[4]
        labels, regions = labels_at(superpixels.labels, height, width), superpixels.areas.shape[1]
        own, other = self.detail(frames, height, width), self.detail(others.flatten(0, 1), height, width)
        flat = flow.flatten(0, 1)
        inside = stays_inside(flat)
        kept = inside.view(batch, count, height, width).all(1, keepdim=True).to(flow.dtype)
        means = self.means(torch.cat([self.gradient_norm(own), kept, flow.flatten(1, 2)], 1), labels, regions)
        texture, visible, mean_flow = means[..., 0], means[..., 1], means[..., 2:].unflatten(2, [count, 2])

        places = from_middle(superpixels.centres, superpixels.labels.shape[1], superpixels.labels.shape[2])
        rim = torch.exp(-3.3 * (1 - places.abs().amax(2)))
        textured = texture.square() / (texture.square() + 1e-4)
        trusted = rim * superpixels.areas * (visible + 0.01) * textured
        trusted = trusted / (trusted.sum(1, keepdim=True) + 1e-12)
        fit = fit_camera(places, mean_flow.transpose(1, 2), trusted, self.iterations)
        # Where one compact thing is all there is to see, its motion is its own, not the camera's.
        fit = fit * ((_extent(places, superpixels.areas * textured**4) - 0.28) / 0.08).clamp(0, 1).view(-1, 1, 1, 1)
        residual = length(mean_flow.transpose(1, 2) - _quadratic(places)[:, None] @ fit).amin(1) * (texture > 0)

        camera = camera_flow(fit, flow)
        shared, own = stays_inside(camera) & inside, own.repeat_interleave(count, 0)
        by_camera, by_flow = self.warp(other, camera), self.warp(other, flat)
        exposure = exposure_ratio(own[:, :1], by_camera[:, :1], shared)
        errors = [
            ((aligned * exposure - own).abs().sum(1, keepdim=True) * shared).view(batch, count, height, width)
            for aligned in [by_camera, by_flow]
        ]
        camera_error, flow_error = self.means(torch.cat(errors, 1), labels, regions).chunk(2, 2)
        gain, mismatch = (camera_error - flow_error).amin(2).clamp(min=0), camera_error.amin(2)

        # Resampling leaves a gain in step with the texture, and noise leaves one in step with the flow's own error.
        unexplained = (gain - 0.1 * texture - 0.5 * flow_error.amin(2)).clamp(min=0) / (mismatch + 0.01)
        sized = (superpixels.areas * regions).clamp(max=1)
        proof = (unexplained * sized * residual / (residual + 0.15)).topk(min(2, regions), 1)[0].mean(1)
        return Motion(mean_flow, residual, gain, gain / (mismatch + 0.003), ((proof - 0.06) / 0.1).clamp(0, 1), fit)
