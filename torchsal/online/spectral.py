"""Context-aware saliency: a low-pass filter on the graph of alike pixels."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import diffuse, resize, resize_flow, upsample
from ..ops.colour import opponent
from ..runtime.stage import Stage, weight
from ..vision.frames import as_kernel_input, check_tensor, check_video


def low_pass_schedule(cutoff: float, degree: int) -> Tensor:
    """Return `diffuse`'s schedule for a polynomial that is about `x` above `cutoff` and 0 below, and 1 at 1.

    It is Clenshaw's recurrence for the Chebyshev series, with Jackson's damping so that the step does not ring.
    """
    angles = (torch.arange(4096, dtype=torch.float64, device="cpu") + 0.5) * (math.pi / 4096)
    orders = torch.arange(degree + 1, dtype=torch.float64, device="cpu")
    series = (orders[:, None] * angles).cos() @ (angles.cos() * (angles.cos() > cutoff))
    turn = math.pi / (degree + 2)
    series *= (degree + 2 - orders) * (orders * turn).cos() + (orders * turn).sin() / math.tan(turn)
    series[0] /= 2
    rows = torch.stack([series / series.sum(), torch.full_like(series, 2), torch.full_like(series, -1)], 1).flip(0)
    rows[-1, 1], rows[0, 1], rows[1, 2] = 1, 0, 0  # The last step halves, and the first two have no past.
    return rows.to(torch.get_default_device(), torch.float32)


def _windows(image: Tensor, value: float) -> Tensor:
    """Return `(B, C, 9, H, W)`: each pixel's 3 x 3 window, with `value` outside the image."""
    wide, height, width = F.pad(image, [1, 1, 1, 1], value=value), image.shape[2], image.shape[3]
    return torch.stack([wide[:, :, k // 3 : k // 3 + height, k % 3 : k % 3 + width] for k in range(9)], 2)


class SpectralRefinement(Stage):
    """Refine saliency maps, from any source, so that they are even within regions of one colour and motion.

    It keeps the components of a map whose eigenvalues, in the normalised affinity matrix, pass `cutoff`. A
    polynomial in that matrix stands in for the eigensolver, so it is batched and differentiable.

    Args:
        colour: the difference in colour at which affinity falls to 1/e.
        motion: the difference in flow at which affinity falls to 1/e, in units of the flow's spread over the frame.
        cutoff: the least eigenvalue kept.
        degree: the polynomial's degree. The cut-off's width falls in proportion.
        short_side: the short side of the grid that it works on. Larger maps are upsampled along the frames' edges.

    Example:
        >>> SpectralRefinement()(torch.rand(2, 90, 120), torch.rand(2, 3, 90, 120)).shape
        torch.Size([2, 90, 120])
    """

    schedule: Tensor

    def __init__(
        self, colour: float = 0.045, motion: float = 4.0, cutoff: float = 0.98, degree: int = 40, short_side: int = 60
    ) -> None:
        super().__init__()
        self.colour, self.motion, self.short_side = weight(colour), weight(motion), short_side
        self.register_buffer("schedule", low_pass_schedule(cutoff, degree), persistent=False)

    def affinity(self, colours: Tensor, flow: Tensor | None) -> Tensor:
        """Return `(B, 9, H, W)`: each pixel's affinity to its 3 x 3 window, from opponent colours and any flow."""
        cues = colours / self.colour
        if flow is not None:
            spread = (flow.var([2, 3], keepdim=True).sum(1, keepdim=True) + 1e-3).sqrt()
            cues = torch.cat([cues, flow / (spread * self.motion)], 1)
        distances = (_windows(cues, 1e9) - cues[:, :, None]).square().sum(1)  # Nothing is like what lies outside.
        return F.threshold(-distances, -20.0, -math.inf).exp()  # Denormals are slow.

    def filter(self, maps: Tensor, affinity: Tensor) -> Tensor:
        """Filter `(B, 2, H, W)` maps. Negative values, which the cut-off can give, stay."""
        pixels = torch.arange(maps.numel() // 2, dtype=torch.int32, device=maps.device)
        links = _windows(pixels.view(-1, 1, maps.shape[2], maps.shape[3]), -1.0)
        links = links[:, 0].permute(0, 2, 3, 1).reshape(-1, 9)
        walk = (affinity / affinity.sum(1, keepdim=True)).permute(0, 2, 3, 1).reshape(-1, 9)
        source = maps.permute(0, 2, 3, 1)
        filtered = diffuse(source.reshape(-1, 2), links, walk, self.schedule.to(maps))
        return filtered.view(source.shape).permute(0, 3, 1, 2)

    def forward(self, saliency: Tensor, frames: Tensor, flow: Tensor | None = None) -> Tensor:
        """Refine `(B, H, W)` maps in [0, 1] by their `(B, 3, H, W)` frames and, if given, `(B, 2, h, w)` flow."""
        check_video(frames)
        check_tensor("saliency", saliency)
        if flow is not None:
            check_tensor("flow", flow)
        if saliency.shape != frames[:, 0].shape or not saliency.is_floating_point():
            raise ValueError(f"expected float maps of shape {list(frames[:, 0].shape)}, got {list(saliency.shape)}")
        if flow is not None and (flow.dim() != 4 or flow.shape[0] != frames.shape[0] or flow.shape[1] != 2):
            raise ValueError(f"expected flow of shape ({frames.shape[0]}, 2, h, w), got {list(flow.shape)}")
        scale = min(1.0, self.short_side / min(saliency.shape[1], saliency.shape[2]))
        height, width = int(saliency.shape[1] * scale + 0.5), int(saliency.shape[2] * scale + 0.5)
        frames = as_kernel_input(frames, saliency)
        guide = resize(frames, height, width)
        small = resize(saliency[:, None].to(guide.dtype), height, width)
        small_flow = None if flow is None else resize_flow(flow.to(guide.dtype), height, width)
        affinity = self.affinity(opponent(guide), small_flow)
        refined = self.filter(small.expand(-1, 2, -1, -1), affinity)[:, 0].clamp(0, 1)
        return upsample(refined, guide, frames).to(saliency.dtype)
