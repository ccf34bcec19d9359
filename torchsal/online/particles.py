"""A particle filter over boxes. A box is `x1, y1, x2, y2` in pixels of the saliency map."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import gradient_norm, sample
from ..runtime.stage import Stage, seeded_uniform


class Particles(NamedTuple):
    """`boxes`, `(P, 4)`, and the `turn` that the filter's draws have come to."""

    boxes: Tensor
    turn: Tensor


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


def resample(weights: Tensor, marks: Tensor) -> Tensor:
    """Return an index for each of the `marks` in [0, 1), in proportion to `weights` in [0, 1]."""
    total = (weights * 2.0**30).long().cumsum(0)
    return torch.searchsorted(total[:-1], marks * total[-1])


class ParticleFilter(Stage):
    """Follows the box that holds the most saliency above a level.

    Args:
        count: particles.
        level: the mean saliency at which a strip is worth adding to a box.
        sharpness: one over the paper's sigma F.
        edge: one over its sigma D, for the distance of a box's sides to edges, in short sides. That suits rough maps.
        loyalty: the weight of a box's likeness to the last one.
        seed: for the draws.
    """

    SPREAD = 0.08  # How far sides move, as a share of the box.
    LEAST_SIDE = 4.0  # Pixels added to a box's size for that, so that a tiny one can still grow.
    FRESH = 3  # One box in this many is drawn anew. Those find the object again if the others have lost it.
    HALF_SIDE = 0.6  # Of a new box, as a share of the root of the salient area.
    SIDE_SPREAD = 1.65  # The factor on that side for one standard deviation.
    EDGE = 0.08  # The gradient from which a pixel is an edge that a side may rest on.
    FAR_EDGE = 0.08  # An edge farther than this, in short sides, is as good as none.

    uniform: Tensor
    normal: Tensor
    order: Tensor
    stays: Tensor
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
        self.register_buffer("order", torch.arange(count), persistent=False)
        self.register_buffer("stays", self.order[:, None] % self.FRESH > 0, persistent=False)
        self.register_buffer("outwards", torch.tensor([-1.0, -1.0, 1.0, 1.0]), persistent=False)

    def none(self, like: Tensor) -> Particles:
        return Particles(like.new_zeros(self.count, 4), like.new_zeros([], dtype=torch.long))

    def proposals(self, saliency: Tensor, area: Tensor, uniform: Tensor, normal: Tensor) -> Tensor:
        """Draw boxes around salient pixels, of about the salient `area`."""
        index = resample(saliency.flatten(), uniform)
        x, y = index % saliency.shape[1], index // saliency.shape[1]
        sides = torch.pow(self.SIDE_SPREAD, normal) * self.outwards
        return torch.addcmul(torch.stack([x, y, x, y], 1), sides, area.sqrt(), value=self.HALF_SIDE)

    def forward(
        self, particles: Particles, last: Tensor, saliency: Tensor, flow: Tensor, image: Tensor
    ) -> tuple[Particles, Tensor]:
        """Return the particles after a frame, and the likeliest box.

        Args:
            particles: those before it.
            last: `(4,)`, the object's box then; zeros if there was none.
            saliency: `(H, W)` in [0, 1].
            flow: `(2, H, W)` to the last frame.
            image: `(3, H, W)`.
        """
        turns = (particles.turn + self.order) % len(self.uniform)
        uniform, normal = self.uniform[turns], self.normal[turns]
        integrals = integral_images(torch.cat([saliency[None], flow * saliency]))
        area, inside = integrals[0, -1, -1] + 1e-3, box_sums(integrals, last[None])[:, 0]
        carried = torch.addcdiv(particles.boxes.view(-1, 2, 2), inside[1:], inside[0] + 1e-3, value=-1)
        size = last[2:] - last[:2] + self.LEAST_SIDE
        moved = torch.addcmul(carried, normal.view(-1, 2, 2), size, value=self.SPREAD)
        boxes = torch.where(self.stays & last.any(), moved.flatten(1), self.proposals(saliency, area, uniform, normal))
        boxes = boxes.view(-1, 2, 2).sort(1)[0]

        worth = box_sums(integrals[:1], boxes.flatten(1))[0].sub(boxes.diff(dim=1).prod(2)[:, 0], alpha=self.level)
        strayed = torch.linalg.vector_norm((boxes - last.view(2, 2)) / size, dim=[1, 2])
        score = torch.addcdiv(self.loyalty / (1 + strayed), worth, area, value=self.sharpness)
        boxes = boxes.flatten(1)
        if self.edge > 0:
            side, edges = min(saliency.shape), (gradient_norm(image[None])[0, 0] > self.EDGE).to(score.dtype)
            score = score - self.edge / side * side_distances(distance_transform(edges, self.FAR_EDGE * side), boxes)
        kept = boxes.index_select(0, resample(score.softmax(0), uniform))
        return Particles(kept, turns[-1]), boxes.index_select(0, score.argmax(0, True))[0]
