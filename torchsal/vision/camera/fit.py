"""The camera's motion between two frames, as a quadratic fitted to the flow."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ...ops.grids import unit_grid
from ...ops.surfaces import fit_quadratic, quadratic
from ...runtime.stage import Stage
from ..batched import evenly, length, median, ramp, take


def from_middle(places: Tensor, height: int, width: int) -> Tensor:
    """Turn `(..., 2)` places, in short sides from the top left corner, into [-1, 1] across the frame."""
    short, (x, y) = 2 * min(height, width), places.unbind(-1)
    return torch.stack([x * (short / width), y * (short / height)], -1) - 1


def rim_weights(places: Tensor, fading: float = 3.3) -> Tensor:
    """Return the odds that `(..., 2)` places show background: 1 at the edge, and `exp(-fading)` in the middle."""
    return torch.rsub(places.abs().amax(-1), -fading, alpha=-fading).exp_()


def camera_flow(fit: Tensor, like: Tensor) -> Tensor:
    """Return the `(B * P, 2, h, w)` flow of a `(B, P, 6, 2)` fit, on the grid of `like`."""
    return F.linear(fit.mT.reshape(-1, 6), quadratic(unit_grid(like)[:2].T)).view(-1, 2, like.shape[-2], like.shape[-1])


def extent(places: Tensor, weights: Tensor) -> Tensor:
    """Return the `(B,)` standard deviation of `(B, N, 2)` places along their wider axis; 0.58 for a whole frame."""
    shares = (weights / (weights.sum(1, keepdim=True) + 1e-12))[..., None]
    middle = (shares * places).sum(1, keepdim=True)
    return ((shares * (places - middle).square()).sum(1).amax(1) + 1e-6).sqrt()


class CameraFit(Stage):
    """Fit the camera to the flow of the superpixels that can be trusted to show the background.

    A fit to all of them follows an object that fills the frame. So a second one starts from the shift on which most
    agree exactly, as the parts of a living thing do not, and the fit that more of them lie on exactly wins.

    Args:
        iterations: of reweighting.
        rival: whether to try that second fit. Frames that are aligned already need none.
    """

    LEAVING_SAY = 0.01  # The say of a superpixel whose flow leaves the frame, where it cannot be checked.
    HALF_TEXTURED = 0.01  # The gradient at which a superpixel has half its say.
    COMPACT_EXTENT = 0.28  # If all texture lies within this `extent`, it is an object and the camera is at rest.
    WIDE_EXTENT = 0.36  # From this one on, the fit counts in full.
    OUTER_FADING = 3.3  # Between hypotheses, the very rim decides: its weights fade by this much more.
    SHIFTS = 16  # Superpixels whose flow is tried as the camera's shift.
    EXACT = (0.03, 0.1)  # The distance in pixels within which two flows agree exactly: at rest, and at most.
    EXACT_BY_SPEED = 0.05  # Flow is less precise by this share of its length.
    CLEARLY_BETTER = 1.2  # By this factor the second fit must win.

    def __init__(self, iterations: int = 6, rival: bool = True) -> None:
        super().__init__()
        self.iterations, self.rival = iterations, rival

    def agreement(self, flow: Tensor, other: Tensor, exact: Tensor) -> Tensor:
        """`exact` is the squared distance at which two flows half agree."""
        return exact / (exact + (flow - other).square().sum(-1))

    def commonest_shift(self, flow: Tensor, say: Tensor, exact: Tensor) -> Tensor:
        """Return the `(B, 1, 2)` shift that most of `(B, N, 2)` flow agrees with."""
        tried = take(flow, evenly(say, self.SHIFTS))
        across, down = (tried.mT[:, :, :, None] - flow.mT.contiguous()[:, :, None]).square().unbind(1)
        votes = (say[:, None] / (exact[:, None] + across + down)).sum(2)
        return take(tried, votes.argmax(1, keepdim=True))

    def better_fit(self, places: Tensor, flow: Tensor, say: Tensor) -> Tensor:
        outer = say * rim_weights(places, self.OUTER_FADING)
        exact = (self.EXACT[0] + self.EXACT_BY_SPEED * median(length(flow))).clamp(max=self.EXACT[1]).square()
        says = torch.cat([say, say * self.agreement(flow, self.commonest_shift(flow, outer, exact), exact).square()])
        fits = fit_quadratic(places.repeat(2, 1, 1), flow.repeat(2, 1, 1), says, self.iterations).unflatten(0, [2, -1])
        first, second = (self.agreement(flow, quadratic(places) @ fits, exact) * outer).sum(2).unbind(0)
        return torch.where((second > self.CLEARLY_BETTER * first).view(-1, 1, 1), fits[1], fits[0])

    def forward(self, places: Tensor, flow: Tensor, areas: Tensor, texture: Tensor, visible: Tensor) -> Tensor:
        """Take `(B, N, 2)` places, their `(B, P, N, 2)` flow, and the rest as `(B, N)`. Returns `(B, P, 6, 2)`."""
        count = flow.shape[1]
        textured = texture.square() / (texture.square() + self.HALF_TEXTURED**2)
        wide = ramp(extent(places, areas * textured**4), self.COMPACT_EXTENT, self.WIDE_EXTENT).view(-1, 1, 1, 1)
        say = (rim_weights(places) * areas * (visible + self.LEAVING_SAY) * textured).repeat_interleave(count, 0)
        places, flow = places.repeat_interleave(count, 0), flow.flatten(0, 1)
        fit = self.better_fit(places, flow, say) if self.rival else fit_quadratic(places, flow, say, self.iterations)
        return fit.unflatten(0, [-1, count]) * wide
