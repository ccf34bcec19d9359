"""Liu's three saliency features, for colour or for flow."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import blur
from ..ops.grids import pixel_grid
from ..runtime.stage import Stage
from ..vision.batched import stretch


class Features(NamedTuple):
    """Three `(B, H, W)` maps in [0, 1]."""

    contrast: Tensor
    surround: Tensor
    spread: Tensor


def stretch_map(maps: Tensor, floor: float = 1e-6) -> Tensor:
    return stretch(maps.flatten(1), floor).view(maps.shape)


def soft_clusters(image: Tensor, count: int, iterations: int = 3) -> Tensor:
    """Fit `count` round Gaussians to the values of `(B, C, H, W)`. Returns `(B, count, H, W)` memberships."""
    points = image.flatten(2)
    centres = [points.mean(2, keepdim=True)]
    nearest = (points - centres[0]).square().sum(1, keepdim=True)
    variance = nearest.mean(2, keepdim=True) / count + 1e-6
    for _ in range(count - 1):  # Each new centre is the point farthest from all before it.
        centres.append(points.gather(2, nearest.argmax(2, keepdim=True).expand_as(centres[0])))
        nearest = torch.minimum(nearest, (points - centres[-1]).square().sum(1, keepdim=True))
    means, members = torch.cat(centres, 2).mT, points
    for _ in range(iterations):
        members = ((2 * means @ points - means.square().sum(2, keepdim=True)) / variance).softmax(1)
        members = F.threshold(members, 1e-9, 0.0)
        means = members @ points.mT / (members.sum(2, keepdim=True) + 1e-6)
    return members.unflatten(2, image.shape[2:])


def spatial_spread(members: Tensor) -> Tensor:
    """Score each pixel by how compact, and how central, its clusters are. Returns `(B, H, W)`."""
    grid = pixel_grid(members).flatten(2)
    places = (grid - grid.mean(2, keepdim=True)).mT
    weights = members.flatten(2)
    shares = weights / (weights.sum(2, keepdim=True) + 1e-6)
    from_middle = (shares @ places.square()).sum(2)
    variance = from_middle - (shares @ places).square().sum(2)
    compact = (1 - variance / (variance.amax(1, True) + 1e-6)) * (1 - from_middle / (from_middle.amax(1, True) + 1e-6))
    return (compact[:, None] @ weights).view(members.shape[0], members.shape[2], members.shape[3])


def _bands(size: int, halves: Tensor) -> Tensor:
    """Return `(S, size, size)` matrices that sum over windows of the `(S,)` half-lengths."""
    index = torch.arange(size, dtype=halves.dtype, device=halves.device)
    return (halves[:, None, None] + 0.5 - (index[:, None] - index).abs()).clamp(0, 1)


def centre_surround(members: Tensor, sides: Tensor) -> Tensor:
    """Return `(B, H, W)`: the best chi-squared distance between a rectangle's histogram and that of its surround of
    equal area, spread over the rectangle. `sides` is `(S, 2)` heights and widths, in short sides."""
    height, width, count = members.shape[2], members.shape[3], sides.shape[0]
    halves = torch.cat([sides, sides * 2**0.5]) * (min(height, width) / 2)
    down, across = _bands(height, halves[:, 0]), _bands(width, halves[:, 1])
    sums = (down[:, None] @ members[:, None]).flatten(2, 3) @ across
    inner, outer = sums.unflatten(2, [-1, height]).chunk(2, 1)
    around = (outer - inner).clamp(min=0)
    inner, around = inner / (inner.sum(2, keepdim=True) + 1e-6), around / (around.sum(2, keepdim=True) + 1e-6)
    distance = ((inner - around).square() / (inner + around + 1e-3)).sum(2)
    # A surround that the frame cuts off is one-sided, and any boundary would set it apart.
    rows, columns = down.sum(2), across.sum(1)
    fits = (rows / rows.amax(1, True))[:, :, None] * (columns / columns.amax(1, True))[:, None]
    distance = distance * fits[count:] ** 3
    best = distance.square() * (distance == distance.amax(1, keepdim=True))
    down, across = down[:count], across[:count]
    return ((down / down.sum(2, keepdim=True)) @ best @ (across / across.sum(1, keepdim=True))).sum(1)


class RawSaliency(Stage):
    """A weighted sum of multi-scale contrast, centre-surround distance and spatial spread.

    Args:
        mix: the weights of the three.
        clusters: how many the values are grouped into, which also serve as the histograms' bins.
    """

    SIZES = (0.12, 0.2, 0.33, 0.55)  # Of the centre-surround rectangles, in short sides.
    ASPECTS = (0.7, 1.0, 1.4)  # The roots of their widths over their heights.
    SURROUND_CELL = 3  # They are large, so they are tried on cells of this many pixels.
    FLAT = 1e-3  # A contrast or a surround distance of a smaller range is not raised to 1.
    WEAK = 0.1  # The same for the spread and the sum, which start in [0, 1].

    sides: Tensor

    def __init__(self, mix: tuple[float, float, float] = (0.3, 0.4, 0.3), clusters: int = 6) -> None:
        super().__init__()
        self.mix, self.clusters = mix, clusters
        sides = [[size / aspect, size * aspect] for size in self.SIZES for aspect in self.ASPECTS]
        self.register_buffer("sides", torch.tensor(sides), persistent=False)

    def multiscale_contrast(self, image: Tensor, levels: int = 4) -> Tensor:
        """Sum, over a Gaussian pyramid, each pixel's mean squared difference to its window. Returns `(B, H, W)`."""
        size, total = image.shape[2:], torch.zeros_like(image[:, :1])
        for _ in range(levels):
            energy = image.square().sum(1, keepdim=True)
            means = blur(torch.cat([energy, image], 1), 2)
            squares = energy + means[:, :1] - 2 * (image * means[:, 1:]).sum(1, keepdim=True)
            total = total + F.interpolate(squares, size, mode="bilinear")
            image = F.avg_pool2d(image, 2, ceil_mode=True)
        return total[:, 0].clamp(min=0)

    def features(self, image: Tensor) -> Features:
        members = soft_clusters(image, self.clusters)
        surround = centre_surround(F.avg_pool2d(members, self.SURROUND_CELL), self.sides.to(image))
        surround = F.interpolate(surround[:, None], image.shape[2:], mode="bilinear")[:, 0]
        contrast = (self.multiscale_contrast(image) + 1e-8).sqrt()
        spread = stretch_map(spatial_spread(members), self.WEAK)
        return Features(stretch_map(contrast, self.FLAT), stretch_map(surround, self.FLAT), spread)

    def forward(self, image: Tensor) -> Tensor:
        """Return `(B, H, W)` in [0, 1] for `(B, C, H, W)` colour or flow, best about 60 pixels high."""
        contrast, surround, spread = self.features(image)
        return stretch_map(self.mix[0] * contrast + self.mix[1] * surround + self.mix[2] * spread, self.WEAK)
