"""A particle filter over boxes. A box is `x1, y1, x2, y2` in pixels of the saliency map."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import gradient_norm, sample
from ..runtime.stage import Stage, seeded_uniform


class Particles(NamedTuple):
    """The `(P, 4)` `boxes`, and the `offset` of the next draws in the filter's table of random numbers."""

    boxes: Tensor
    offset: Tensor


def distance_transform(edges: Tensor, limit: float) -> Tensor:
    """Return each pixel's Euclidean distance to the nearest of the `(H, W)` edges, 1 or 0, up to `limit`."""
    reach = int(limit) + 1
    offsets = torch.arange(-reach, reach + 1, dtype=edges.dtype, device=edges.device).square()
    squares = F.pad((1 - edges) * limit**2, [reach, reach, reach, reach], value=limit**2)
    squares = (squares.unfold(0, 2 * reach + 1, 1) + offsets).amin(2)
    return (squares.unfold(1, 2 * reach + 1, 1) + offsets).amin(2).sqrt()


def integral_images(maps: Tensor, unit: float = 2.0**-20) -> Tensor:
    """Return the sums of `(C, H, W)` maps above and left of each pixel's corner, as `(C, H + 1, W + 1)`."""
    counts = F.pad((maps / unit).long(), [1, 0, 1, 0])  # Whole numbers add up the same in any order.
    return counts.cumsum(1).cumsum(2).to(maps.dtype) * unit


def box_sums(integrals: Tensor, boxes: Tensor) -> Tensor:
    """Sum maps over `(P, 4)` boxes, given their `integral_images`. Returns `(C, P)`."""
    xs, ys = boxes.T[0::2], boxes.T[1::2]
    corners = torch.stack([xs[None].expand(2, -1, -1), ys[:, None].expand(-1, 2, -1)]).flatten(1, 2)
    return sample(integrals[None], corners[None])[0].unflatten(1, [2, 2]).diff(dim=1).diff(dim=2)[:, 0, 0]


def side_distances(distance: Tensor, boxes: Tensor, samples: int = 10) -> Tensor:
    """Return, for `(P, 4)` boxes, the mean over the four sides of the least `distance` along the side."""
    along = torch.linspace(0, 1, samples, dtype=boxes.dtype, device=boxes.device)
    x1, y1, x2, y2 = (boxes[:, :, None] - 0.5).expand(-1, -1, samples).unbind(1)
    xs, ys = torch.lerp(x1, x2, along), torch.lerp(y1, y2, along)
    points = torch.stack([torch.cat([xs, xs, x1, x2]), torch.cat([y1, y2, ys, ys])])
    return sample(distance[None, None], points[None])[0, 0].amin(1).view(4, -1).mean(0)


def resample(weights: Tensor, uniform: Tensor) -> Tensor:
    """Return an index for each of the `uniform` draws in [0, 1), in proportion to `weights` in [0, 1]."""
    total = (weights * 2.0**30).long().cumsum(0)
    return torch.searchsorted(total[:-1], uniform * total[-1])


class ParticleFilter(Stage):
    """Follows the box that holds the most saliency above a level.

    Args:
        count: the number of particles.
        level: the mean saliency above which a strip raises the score of a box.
        sharpness: the weight of that score, which is one over the paper's sigma F.
        edge: the weight of the distance from a box's sides to edges, in short sides, which is one over the paper's
            sigma D. It suits rough maps.
        loyalty: the weight of a box's likeness to the last one.
        seed: the seed of the random draws.
    """

    JITTER = 0.08  # The standard deviation of a side's move in one frame, as a share of the box's size.
    SIZE_OFFSET = 4.0  # This many pixels are added to a box's size for its jitter, so that a tiny one can still grow.
    REDRAW_EVERY = 3  # One particle in this many is drawn anew. Those find the object again if the others have lost it.
    HALF_SIDE = 0.6  # The median half side of a new box, as a share of the square root of the salient area.
    SIDE_FACTOR = 1.65  # One standard deviation multiplies the half side of a new box by this.
    EDGE_GRADIENT = 0.08  # The gradient from which a pixel is an edge that a side may rest on.
    MAX_EDGE_DISTANCE = 0.08  # An edge farther than this, in short sides, is as good as none.

    uniform: Tensor
    normal: Tensor
    indices: Tensor
    is_kept: Tensor
    outwards: Tensor

    def __init__(
        self,
        count: int = 384,
        level: float = 0.1,
        sharpness: float = 400.0,
        edge: float = 0.0,
        loyalty: float = 60.0,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.count, self.level, self.sharpness, self.edge, self.loyalty = count, level, sharpness, edge, loyalty
        draws = seeded_uniform(seed, 8 * count + 1021, 5)  # With a prime, so that frames differ.
        self.register_buffer("uniform", draws[:, 0].clone())
        self.register_buffer("normal", 2**0.5 * torch.erfinv(2 * draws[:, 1:] - 1))
        self.register_buffer("indices", torch.arange(count), persistent=False)
        self.register_buffer("is_kept", self.indices[:, None] % self.REDRAW_EVERY > 0, persistent=False)
        self.register_buffer("outwards", torch.tensor([-1.0, -1.0, 1.0, 1.0]), persistent=False)

    def start(self, like: Tensor) -> Particles:
        """Return empty boxes, with the type and device of `like`."""
        return Particles(like.new_zeros(self.count, 4), like.new_zeros([], dtype=torch.long))

    def propose_boxes(self, saliency: Tensor, area: Tensor, uniform: Tensor, normal: Tensor) -> Tensor:
        """Draw `(P, 4)` boxes around salient pixels, of about the salient `area`."""
        index = resample(saliency.flatten(), uniform)
        x, y = index % saliency.shape[1], index // saliency.shape[1]
        sides = torch.pow(self.SIDE_FACTOR, normal) * self.outwards
        return torch.addcmul(torch.stack([x, y, x, y], 1), sides, area.sqrt(), value=self.HALF_SIDE)

    def forward(
        self, particles: Particles, last_box: Tensor, saliency: Tensor, flow: Tensor, image: Tensor
    ) -> tuple[Particles, Tensor]:
        """Return the particles after a frame, and the likeliest box.

        Args:
            particles: those before the frame.
            last_box: `(4,)` the object's box before the frame, or zeros if there was none.
            saliency: `(H, W)` in [0, 1].
            flow: `(2, H, W)` to the last frame.
            image: `(3, H, W)` the frame.
        """
        draws = (particles.offset + self.indices) % len(self.uniform)
        uniform, normal = self.uniform[draws], self.normal[draws]

        # Move the particles by the object's mean flow, jitter them, and draw some anew.
        integrals = integral_images(torch.cat([saliency[None], flow * saliency]))
        area, inside = integrals[0, -1, -1] + 1e-3, box_sums(integrals, last_box[None])[:, 0]
        moved = torch.addcdiv(particles.boxes.view(-1, 2, 2), inside[1:], inside[0] + 1e-3, value=-1)
        size = last_box[2:] - last_box[:2] + self.SIZE_OFFSET
        moved = torch.addcmul(moved, normal.view(-1, 2, 2), size, value=self.JITTER)
        proposals = self.propose_boxes(saliency, area, uniform, normal)
        boxes = torch.where(self.is_kept & last_box.any(), moved.flatten(1), proposals).view(-1, 2, 2).sort(1)[0]

        # Score them, and resample.
        surplus = box_sums(integrals[:1], boxes.flatten(1))[0].sub(boxes.diff(dim=1).prod(2)[:, 0], alpha=self.level)
        shift = torch.linalg.vector_norm((boxes - last_box.view(2, 2)) / size, dim=[1, 2])
        score = torch.addcdiv(self.loyalty / (1 + shift), surplus, area, value=self.sharpness)
        boxes = boxes.flatten(1)
        if self.edge > 0:
            side, edges = min(saliency.shape), gradient_norm(image[None])[0, 0] > self.EDGE_GRADIENT
            distance = distance_transform(edges.to(score.dtype), self.MAX_EDGE_DISTANCE * side)
            score = score - self.edge / side * side_distances(distance, boxes)
        resampled = boxes.index_select(0, resample(score.softmax(0), uniform))
        return Particles(resampled, draws[-1]), boxes.index_select(0, score.argmax(0, True))[0]
