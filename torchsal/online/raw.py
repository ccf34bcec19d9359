"""The three saliency features of Liu et al., for colour or for flow."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import blur
from ..ops.grids import unit_grid
from ..runtime.stage import Stage
from ..vision.tensors import min_max_scale


def stretch_maps(maps: Tensor, floor: float = 1e-6) -> Tensor:
    """Scale each of `(..., H, W)` maps to [0, 1], as `min_max_scale` does."""
    return min_max_scale(maps.flatten(-2), floor).view(maps.shape)


def _window_sums(size: int, halves: Tensor) -> Tensor:
    """Return `(S, size, size)` matrices that sum over windows of the `(S,)` half-lengths."""
    index = torch.arange(size, dtype=halves.dtype)
    return (halves[:, None, None] + 0.5 - (index[:, None] - index).abs()).clamp(0, 1)


class CentreSurround(Stage):
    """The best chi-squared distance between a rectangle's histogram and that of its surround of equal area, spread
    over the rectangle. It works on a fixed grid of `rows` and `columns`, so its windows are constant matrices."""

    SIZES = (0.12, 0.2, 0.33, 0.55)  # The mean sides of the rectangles, as shares of the grid's height.
    ASPECTS = (0.7, 1.0, 1.4)  # The square roots of the rectangles' widths over their heights.

    down: Tensor
    across: Tensor
    coverage: Tensor

    def __init__(self, rows: int, columns: int) -> None:
        super().__init__()
        sides = torch.tensor([[size / aspect, size * aspect] for size in self.SIZES for aspect in self.ASPECTS])
        halves = torch.cat([sides, sides * 2**0.5]) * (rows / 2)
        down, across = _window_sums(rows, halves[:, 0]), _window_sums(columns, halves[:, 1])
        heights, widths = down.sum(2, keepdim=True), across.sum(1, keepdim=True)
        self.register_buffer("down", down / heights, persistent=False)
        self.register_buffer("across", across / widths, persistent=False)
        # A surround that the frame cuts off is one-sided, and any boundary would set it apart.
        coverage = (heights / heights.amax(1, True)) * (widths / widths.amax(2, True))
        self.register_buffer("coverage", coverage[len(sides) :] ** 3, persistent=False)

    def forward(self, members: Tensor) -> Tensor:
        """Return `(B, rows, columns)` distances, from each cell's `(B, K, rows, columns)` shares of `K` bins."""
        inner, outer = (self.down @ members[:, :, None] @ self.across).chunk(2, 2)
        # The outer window has twice the area, so the surround's histogram is twice the outer one less the inner.
        distance = ((inner - outer).square() / (outer + 1e-3)).sum(1) * self.coverage
        best = distance.square() * (distance == distance.amax(1, keepdim=True))
        count = best.shape[1]
        return (self.down[:count] @ best @ self.across[:count]).sum(1)


class RawSaliency(Stage):
    """A weighted sum of multi-scale contrast, centre-surround distance and spatial spread."""

    MIX = (0.3, 0.4, 0.3)  # The weights of the three features.
    GRID = (20, 32)  # The last two features are coarse, so they are measured on this many rows and columns.
    MIN_RANGE = 1e-3  # A feature whose range is smaller than this is not stretched to 1.

    mix: Tensor
    centres: Tensor
    moments: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.surround = CentreSurround(*self.GRID)
        x, y, _ = unit_grid(torch.empty(self.GRID))
        self.register_buffer("mix", torch.tensor([self.MIX]), persistent=False)
        self.register_buffer("centres", 3 * torch.cat([torch.eye(3), -torch.eye(3)]), persistent=False)
        self.register_buffer("moments", torch.stack([x, y, x * x + y * y], 1), persistent=False)

    def soft_clusters(self, image: Tensor) -> Tensor:
        """Share each pixel of `(B, 3, H, W)` among six bins, on either side of the mean along each channel."""
        pixels = image.flatten(2)
        standard = F.layer_norm(pixels, pixels.shape[2:], eps=1e-4).clamp(-3, 3)  # Denormals are slow.
        return (self.centres @ standard).softmax(1).unflatten(2, image.shape[2:])

    def multiscale_contrast(self, image: Tensor) -> Tensor:
        """Return `(B, H, W)`: each pixel's root mean squared difference to a narrow and a wide window."""
        energy = image.square().sum(1, keepdim=True)
        narrow = blur(torch.cat([energy, image], 1), 2)
        means = torch.lerp(narrow, blur(blur(narrow, 4), 8), 0.7)
        squares = (energy + means[:, :1])[:, 0].sub((image * means[:, 1:]).sum(1), alpha=2)
        return squares.clamp(min=1e-8).sqrt()

    def spatial_spread(self, members: Tensor) -> Tensor:
        """Score each cell of the grid by how compact, and how central, its clusters are."""
        weights = members.flatten(2)
        mean, mean_square = (weights @ self.moments / weights.sum(2, keepdim=True)).split([2, 1], 2)
        spreads = torch.cat([mean_square - mean.square().sum(2, keepdim=True), mean_square], 2)
        compact = (1 - spreads / spreads.amax(1, True)).prod(2)
        return (compact[:, None] @ weights).view(members[:, 0].shape)

    def features(self, image: Tensor) -> Tensor:
        """Return `(B, 3, H, W)` in [0, 1]: contrast, centre-surround distance and spread."""
        members = F.adaptive_avg_pool2d(self.soft_clusters(image), self.GRID)
        coarse = torch.stack([self.surround(members), self.spatial_spread(members)], 1)
        coarse = F.interpolate(coarse, image.shape[2:], mode="bilinear")
        return stretch_maps(torch.cat([self.multiscale_contrast(image)[:, None], coarse], 1), self.MIN_RANGE)

    def forward(self, image: Tensor) -> Tensor:
        """Return `(B, H, W)` in [0, 1] for `(B, 3, H, W)` colour or padded flow, best about 60 pixels high."""
        return (self.mix @ self.features(image).flatten(2)).view(image[:, 0].shape)
