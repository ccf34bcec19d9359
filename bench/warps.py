"""Pairs of frames with known flow."""

import torch
import torch.nn.functional as F
from torch import Tensor

from torchsal.ops.grids import pixel_grid


def known_warps(images: Tensor, margin: int = 20) -> tuple[Tensor, Tensor, Tensor]:
    """Warp `(B, 3, H, W)` images by seeded affine maps of about 1, 4 and 12 pixels. Returns first, second and flow."""
    count, _, height, width = images.shape
    generator, middle = torch.Generator().manual_seed(0), torch.tensor([width - 1, height - 1]).view(2, 1, 1) / 2
    places = pixel_grid(images)[0] - middle
    shift, turn = torch.randn(count, 2, 1, 1, generator=generator), torch.randn(count, 2, 2, generator=generator)
    sizes = torch.tensor([1.0, 4.0, 12.0]).repeat(count)[:count].view(-1, 1, 1, 1)
    flow = sizes * (shift + 0.002 * torch.einsum("bij,jhw->bihw", turn, places))
    first = F.grid_sample(images, ((places + flow) / middle).permute(0, 2, 3, 1), "bicubic", "reflection", True)
    inner = (..., slice(margin, -margin), slice(margin, -margin))
    return first[inner].clamp(0, 1), images[inner].contiguous(), flow[inner]


def end_point_error(flow: Tensor, truth: Tensor) -> float:
    return float((flow - truth).norm(dim=1).mean())
