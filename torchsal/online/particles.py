"""A particle filter over boxes. A box is `x1, y1, x2, y2` in pixels of the saliency map."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.warp import Sample
from ..vision.stage import Stage, seeded_uniform


def distance_transform(edges: Tensor, limit: float) -> Tensor:
    """Return each pixel's Euclidean distance to the nearest of the `(H, W)` edges, 1 or 0, up to `limit`."""
    reach = int(limit) + 1
    offsets = torch.arange(-reach, reach + 1, dtype=edges.dtype, device=edges.device).square()
    squares = F.pad((1 - edges) * limit**2, [reach, reach, reach, reach], value=limit**2)
    squares = (squares.unfold(0, 2 * reach + 1, 1) + offsets).amin(2)
    return (squares.unfold(1, 2 * reach + 1, 1) + offsets).amin(2).sqrt()


def box_overlaps(boxes: Tensor, other: Tensor) -> Tensor:
    """Return the intersection over union of `(P, 4)` boxes with one."""
    shared = (torch.minimum(boxes[:, 2:], other[2:]) - torch.maximum(boxes[:, :2], other[:2])).clamp(min=0).prod(1)
    return shared / ((boxes[:, 2:] - boxes[:, :2]).prod(1) + (other[2:] - other[:2]).prod() - shared + 1e-6)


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

    uniform: Tensor
    normal: Tensor
    particles: Tensor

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
        draws = seeded_uniform(seed, 8 * count + 1021, 5)
        self.register_buffer("uniform", draws[:, 0].clone())
        self.register_buffer("normal", 2**0.5 * torch.erfinv(2 * draws[:, 1:] - 1))
        self.register_buffer("particles", torch.zeros(0, 4), persistent=False)
        self.turn, self.sample = 0, Sample()

    @torch.jit.export
    def reset(self) -> None:
        self.particles, self.turn = self.particles.new_zeros(0, 4), 0

    def noise(self, count: int, like: Tensor) -> tuple[Tensor, Tensor]:
        """Return the next `count` uniform draws, and as many rows of four normal ones."""
        self.turn = (self.turn + count) % (self.uniform.shape[0] - self.count)
        end = self.turn + count
        return self.uniform[self.turn : end].to(like.dtype), self.normal[self.turn : end].to(like.dtype)

    def draw(self, weights: Tensor, count: int) -> Tensor:
        """Return `count` indices in proportion to `weights`, by stratified sampling."""
        total = (weights * (2.0**30 / weights.max())).long().cumsum(0)  # Whole numbers add up the same in any order.
        marks = (torch.arange(count, device=weights.device) + self.noise(count, weights)[0]) * (total[-1] / count)
        return torch.searchsorted(total, marks.long()).clamp(max=weights.shape[0] - 1)

    def proposals(self, saliency: Tensor, count: int) -> Tensor:
        """Draw boxes around salient pixels, of about the salient area."""
        height, width = saliency.shape[0], saliency.shape[1]
        index = self.draw(saliency.flatten().square() + 1e-9, count)
        centres = torch.stack([index % width, index // width], 1).to(saliency.dtype) + 0.5
        halves = (0.6 * saliency.sum().sqrt() * (0.45 * self.noise(count, saliency)[1][:, :2]).exp()).clamp(max=height)
        return torch.cat([centres - halves, centres + halves], 1)

    def scatter(self, boxes: Tensor, spread: float, saliency: Tensor) -> Tensor:
        """Move each side by Gaussian noise in proportion to the box, and keep the box in the frame."""
        sizes = (boxes[:, 2:] - boxes[:, :2] + 4).repeat(1, 2)
        x1, y1, x2, y2 = (boxes + spread * sizes * self.noise(boxes.shape[0], boxes)[1]).unbind(1)
        height, width = saliency.shape[0], saliency.shape[1]
        x1, y1 = x1.clamp(0, width - 1), y1.clamp(0, height - 1)
        return torch.stack([x1, y1, x2.maximum(x1 + 1).clamp(max=width), y2.maximum(y1 + 1).clamp(max=height)], 1)

    def box_sums(self, maps: Tensor, boxes: Tensor) -> Tensor:
        """Sum `(C, H, W)` maps over `(P, 4)` boxes, through their integral images. Returns `(P, C)`."""
        integral = F.pad(maps.cumsum(1).cumsum(2), [1, 0, 1, 0])
        x1, y1, x2, y2 = boxes.unbind(1)
        corners = torch.stack([torch.stack([x1, x2, x1, x2]), torch.stack([y1, y2, y2, y1])])
        a, b, c, d = self.sample(integral[None], corners[None])[0].unbind(1)
        return (a + b - c - d).T

    def side_distances(self, distance: Tensor, boxes: Tensor, samples: int = 10) -> Tensor:
        """Return, for `(P, 4)` boxes, the mean over the four sides of the least `distance` along the side."""
        along = torch.linspace(0, 1, samples, dtype=boxes.dtype, device=boxes.device)
        x1, y1, x2, y2 = (boxes[:, :, None] - 0.5).expand(-1, -1, samples).unbind(1)
        xs, ys = torch.lerp(x1, x2, along), torch.lerp(y1, y2, along)
        points = torch.stack([torch.cat([xs, xs, x1, x2]), torch.cat([y1, y2, ys, ys])])
        return self.sample(distance[None, None], points[None])[0, 0].amin(1).view(4, -1).mean(0)

    def forward(self, saliency: Tensor, edges: Tensor, flow: Tensor) -> Tensor:
        """Take `(H, W)` saliency and edges, and the `(2, H, W)` flow to the last frame. Returns the box."""
        short = min(saliency.shape[0], saliency.shape[1])
        distance = distance_transform(edges, 0.08 * short) / short
        worth = (saliency - self.level)[None]
        worth = worth / (worth.clamp(min=0).sum() + 1e-3)
        if self.particles.shape[0] == 0:
            boxes, expected = self.proposals(saliency, self.count), saliency.new_zeros(4)
        else:
            sums = self.box_sums(torch.cat([saliency[None], flow * saliency]), self.particles.mean(0, keepdim=True))
            moved = self.particles - (sums[:, 1:] / (sums[:, :1] + 1e-3)).repeat(1, 2)
            fresh = self.count // 4  # These find the object again if the others have lost it.
            boxes, expected = torch.cat([moved[fresh:], self.proposals(saliency, fresh)]), moved.mean(0)
        weights = boxes[:, 0]
        for spread in [0.1, 0.06, 0.03]:
            boxes = self.scatter(boxes, spread, saliency)
            held, apart = self.box_sums(worth, boxes)[:, 0], self.side_distances(distance, boxes)
            score = self.sharpness * held - self.edge * apart
            weights = (score + self.loyalty * box_overlaps(boxes, expected)).softmax(0)
            # Between two objects the mean of all boxes is empty space, so only the strongest mode counts.
            weights = weights * (box_overlaps(boxes, boxes.index_select(0, weights.argmax(0, True))[0]) > 0.3)
            boxes = boxes.index_select(0, self.draw(weights, self.count))  # TorchScript would run a subscript thrice.
        self.particles = boxes
        return boxes.mean(0)
