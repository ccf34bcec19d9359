"""A particle filter over boxes. A box is `x1, y1, x2, y2` in pixels of the saliency map."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torchvision.ops import box_area

from ..ops import sample
from ..ops.exact import running_sum
from ..runtime.stage import Stage, seeded_uniform


class Particles(NamedTuple):
    """`boxes`, `(P, 4)` and zeros before the object is found, and the `turn` that the filter's draws have come to."""

    boxes: Tensor
    turn: Tensor


def distance_transform(edges: Tensor, limit: float) -> Tensor:
    """Return each pixel's Euclidean distance to the nearest of the `(H, W)` edges, 1 or 0, up to `limit`."""
    reach = int(limit) + 1
    offsets = torch.arange(-reach, reach + 1, dtype=edges.dtype, device=edges.device).square()
    squares = F.pad((1 - edges) * limit**2, [reach, reach, reach, reach], value=limit**2)
    squares = (squares.unfold(0, 2 * reach + 1, 1) + offsets).amin(2)
    return (squares.unfold(1, 2 * reach + 1, 1) + offsets).amin(2).sqrt()


def integral_images(maps: Tensor) -> Tensor:
    """Return the sums of `(C, H, W)` maps above and left of each pixel's corner, as `(C, H + 1, W + 1)`."""
    return F.pad(running_sum(running_sum(maps, 1), 2), [1, 0, 1, 0])


def box_sums(integrals: Tensor, boxes: Tensor) -> Tensor:
    """Sum maps over `(P, 4)` boxes, given their `integral_images`. Returns `(P, C)`."""
    x1, y1, x2, y2 = boxes.unbind(1)
    corners = torch.stack([torch.stack([x1, x2, x1, x2]), torch.stack([y1, y2, y2, y1])])
    top_left, bottom_right, bottom_left, top_right = sample(integrals[None], corners[None])[0].unbind(1)
    return (top_left + bottom_right - bottom_left - top_right).T


def side_distances(distance: Tensor, boxes: Tensor, samples: int = 10) -> Tensor:
    """Return, for `(P, 4)` boxes, the mean over the four sides of the least `distance` along the side."""
    along = torch.linspace(0, 1, samples, dtype=boxes.dtype, device=boxes.device)
    x1, y1, x2, y2 = (boxes[:, :, None] - 0.5).expand(-1, -1, samples).unbind(1)
    xs, ys = torch.lerp(x1, x2, along), torch.lerp(y1, y2, along)
    points = torch.stack([torch.cat([xs, xs, x1, x2]), torch.cat([y1, y2, ys, ys])])
    return sample(distance[None, None], points[None])[0, 0].amin(1).view(4, -1).mean(0)


def overlaps_with(boxes: Tensor, one: Tensor) -> Tensor:
    """Return the IoU of `(n, 4)` boxes with `one`, `(1, 4)`. An export that held `box_iou` would need torchvision."""
    shared = (torch.minimum(boxes[:, 2:], one[:, 2:]) - torch.maximum(boxes[:, :2], one[:, :2])).clamp(min=0).prod(1)
    return shared / (box_area(boxes) + box_area(one) - shared)


def resample(weights: Tensor, uniform: Tensor) -> Tensor:
    """Return an index for each of the `uniform` draws, in proportion to `weights`, by stratified sampling."""
    count = uniform.shape[0]
    total = (weights * (2.0**30 / weights.max())).long().cumsum(0)  # Whole numbers add up the same in any order.
    marks = (torch.arange(count, device=weights.device) + uniform) * (total[-1] / count)
    return torch.searchsorted(total, marks.long()).clamp(max=weights.shape[0] - 1)


class ParticleFilter(Stage):
    """Follows the box that holds the most saliency above a level, and whose sides lie on edges.

    Args:
        count: particles.
        level: the mean saliency at which a strip is worth adding to a box.
        sharpness: one over the paper's sigma F.
        edge: one over its sigma D, for distances in short sides.
        loyalty: the weight of a box's overlap with where the last one was expected.
        seed: for the draws.
    """

    SPREADS = (0.1, 0.06, 0.03)  # How far sides move in each round, as a share of the box: a search, then a polish.
    LEAST_SIDE = 4.0  # Pixels added to a box's size for that, so that a tiny one can still grow.
    FRESH = 4  # One box in this many is drawn anew. Those find the object again if the others have lost it.
    HALF_SIDE = 0.6  # Of a new box, as a share of the root of the salient area.
    SIDE_SPREAD = 0.45  # The standard deviation of that side's logarithm.
    FAR_EDGE = 0.08  # An edge farther than this, in short sides, is as good as none.
    SAME_MODE = 0.3  # The overlap with the best box from which a box is after the same object.

    uniform: Tensor
    normal: Tensor

    def __init__(
        self,
        count: int = 384,
        level: float = 0.05,
        sharpness: float = 400.0,
        edge: float = 400.0,
        loyalty: float = 15.0,
        seed: int = 0,
    ) -> None:
        super().__init__()
        self.count, self.level, self.sharpness, self.edge, self.loyalty = count, level, sharpness, edge, loyalty
        draws = seeded_uniform(seed, 8 * count + 1021, 5)  # With a prime, so that frames differ.
        self.register_buffer("uniform", draws[:, 0].clone())
        self.register_buffer("normal", 2**0.5 * torch.erfinv(2 * draws[:, 1:] - 1))

    def none(self, like: Tensor) -> Particles:
        return Particles(like.new_zeros(self.count, 4), like.new_zeros([], dtype=torch.long))

    def proposals(self, saliency: Tensor, uniform: Tensor, normal: Tensor) -> Tensor:
        """Draw boxes around salient pixels, of about the salient area."""
        height, width = saliency.shape[0], saliency.shape[1]
        index = resample(saliency.flatten().square() + 1e-9, uniform)
        centres = torch.stack([index % width, index // width], 1).to(saliency.dtype) + 0.5
        halves = (self.HALF_SIDE * saliency.sum().sqrt() * (self.SIDE_SPREAD * normal[:, :2]).exp()).clamp(max=height)
        return torch.cat([centres - halves, centres + halves], 1)

    def predict(self, boxes: Tensor, fresh: Tensor, integrals: Tensor) -> tuple[Tensor, Tensor]:
        """Move the boxes by the salient flow within them. Also returns the `(1, 4)` box that is expected."""
        sums, found = box_sums(integrals, boxes.mean(0, keepdim=True)), boxes.any()
        moved = boxes - (sums[:, 1:] / (sums[:, :1] + 1e-3)).repeat(1, 2)
        stays = found & (torch.arange(self.count, device=boxes.device) % self.FRESH > 0)
        return torch.where(stays[:, None], moved, fresh), moved.mean(0, keepdim=True) * found

    def scatter(self, boxes: Tensor, spread: float, normal: Tensor, height: int, width: int) -> Tensor:
        """Move each side in proportion to the box, and keep the box in the frame."""
        sizes = (boxes[:, 2:] - boxes[:, :2] + self.LEAST_SIDE).repeat(1, 2)
        x1, y1, x2, y2 = (boxes + spread * sizes * normal).unbind(1)
        x1, y1 = x1.clamp(0, width - 1), y1.clamp(0, height - 1)
        return torch.stack([x1, y1, x2.maximum(x1 + 1).clamp(max=width), y2.maximum(y1 + 1).clamp(max=height)], 1)

    def forward(self, particles: Particles, saliency: Tensor, edges: Tensor, flow: Tensor) -> Particles:
        """Take `(H, W)` saliency and edges, and the `(2, H, W)` flow to the last frame. The mean box is the answer."""
        height, width = saliency.shape[0], saliency.shape[1]
        distance = distance_transform(edges, self.FAR_EDGE * min(height, width)) / min(height, width)
        worth = (saliency - self.level)[None]
        worth = worth / (worth.clamp(min=0).sum() + 1e-3)
        integrals = integral_images(torch.cat([worth, saliency[None], flow * saliency]))
        rounds, known = len(self.SPREADS) + 1, self.uniform.shape[0]
        turns = (particles.turn + torch.arange(rounds * self.count, device=saliency.device).view(rounds, -1)) % known
        uniform, normal = self.uniform[turns].to(saliency.dtype), self.normal[turns].to(saliency.dtype)
        boxes, expected = self.predict(
            particles.boxes, self.proposals(saliency, uniform[-1], normal[-1]), integrals[1:]
        )
        for number, spread in enumerate(self.SPREADS):
            boxes = self.scatter(boxes, spread, normal[number], height, width)
            score = self.sharpness * box_sums(integrals[:1], boxes)[:, 0] - self.edge * side_distances(distance, boxes)
            weights = (score + self.loyalty * overlaps_with(boxes, expected)).softmax(0)
            # Between two objects the mean of all boxes is empty space, so only the strongest mode counts.
            weights = weights * (overlaps_with(boxes, boxes.index_select(0, weights.argmax(0, True))) > self.SAME_MODE)
            boxes = boxes.index_select(
                0, resample(weights, uniform[number])
            )  # TorchScript would run a subscript thrice.
        return Particles(boxes, (particles.turn + rounds * self.count) % known)
