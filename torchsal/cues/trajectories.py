"""How superpixels move over several frames, and how much of that is only the parallax of a still scene."""

import torch
from torch import Tensor

from ..ops.surfaces import fit_quadratic, quadratic
from ..runtime.stage import Stage
from ..vision.adjacency import NeighbourLinks, reconstruct_by_dilation
from ..vision.camera.fit import border_prior
from ..vision.scene import Scene, normalised_centres
from ..vision.tensors import batch_index, quantile, smooth_norm


class Trajectories(Stage):
    """Follow each superpixel along the flow, and measure its trajectory against the camera's travel.

    A trajectory has `D = 4 * STEPS` values: the x and y of each step ahead, and then of each step behind. Under a
    camera that travels, the trajectories of a still scene are a smooth surface plus a part of rank 1: one direction in
    those `D` dimensions, times each superpixel's depth. The surface is fitted robustly, and its shear, which no turn or
    zoom gives, is that direction. An object may travel along it too. But unlike a floor or a post, an object stands out
    on all sides, and it does not keep step with a camera that bobs or sways.
    """

    STEPS = 4  # The number of partner frames through which a superpixel is followed, each way.
    MIN_OVERLAP = 0.1  # A trajectory ends where no superpixel receives this share of the last one.
    NOISE = 0.1  # The noise of a whole trajectory, in pixels.
    LOW_QUANTILE = 0.25  # The quantile of a frame's residual motion that stands for its background.
    MAX_BACKGROUND = 3.0  # The surface is fitted to superpixels with up to about this multiple of that motion.
    HOPS = 8  # A superpixel stands out by the motion that no path of this many links to the frame's edge keeps up.

    def follow(self, scene: Scene) -> tuple[Tensor, Tensor]:
        """Return the `(B * T, N, D)` trajectories, and a mask of that shape which is 0 after a trajectory's end."""
        clips, count, regions = scene.regions.areas.shape
        # Each superpixel has a node for ahead and one for behind. Each node leads on by its strongest link that way.
        sides = torch.arange(2, device=scene.labels.device)
        next_node = (2 * scene.flow_neighbours.indices[..., ::4] + sides).flatten(1)
        continues = (scene.flow_neighbours.strength[..., ::4] > self.MIN_OVERLAP).flatten(1)
        nodes = [torch.arange(2 * count * regions, device=sides.device).expand(clips, -1)]
        for _ in range(self.STEPS - 1):
            nodes.append(next_node.gather(1, nodes[-1]))
        path = torch.stack(nodes, 2)
        flow = batch_index(scene.motion.flow.flatten(1, 3), path).view(clips * count, regions, -1)
        valid = batch_index(continues, path).int().cumprod(2).repeat_interleave(2, 2)
        return flow, valid.view(flow.shape).to(flow.dtype)

    def shear(self, surface: Tensor, aspect: float) -> Tensor:
        """Return the `(B * T, 1, D)` direction in which depth moves a point, from the `(B * T, 6, D)` surface."""
        by_x, by_y = (aspect * surface[:, 1]).unflatten(1, [-1, 2]), surface[:, 2].unflatten(1, [-1, 2])
        return torch.stack([by_y[..., 0] + by_x[..., 1], by_y[..., 1] - by_x[..., 0]], 2).flatten(1)[:, None]

    def forward_steps(self, trajectories: Tensor) -> Tensor:
        """Turn `(..., D)` trajectories into `(..., D / 2, 2)` steps that all point forward in time."""
        ahead, behind = trajectories.unflatten(-1, [2, -1, 2]).unbind(-3)
        return torch.cat([ahead, -behind], -2)

    def sway(self, steps: Tensor) -> Tensor:
        """Return the `(..., D)` deviation of `forward_steps` from their mean."""
        return (steps - steps.mean(-2, keepdim=True)).flatten(-2)

    def forward(self, scene: Scene) -> dict[str, Tensor]:
        """Return the planes `trajectory`, `(B, T, 4, N)` in pixels, and `parallax`, `(B, T, 5, N)` ratios."""
        clips, count, height, width = scene.labels.shape
        flow, valid = self.follow(scene)
        points, residual = normalised_centres(scene).flatten(0, 1), scene.motion.residual.flatten(0, 1)
        speed = residual / (self.MAX_BACKGROUND * quantile(residual, self.LOW_QUANTILE) + self.NOISE / 2)
        valid_share, areas = valid.mean(2), scene.regions.areas.flatten(0, 1)
        weights = border_prior(points) * areas * (valid_share**4 + 1e-3) / (1 + speed.square()).square()
        surface = fit_quadratic(points, flow, weights, 2, noise=self.NOISE, convex=0)
        deviation = (flow - quadratic(points) @ surface) * valid

        shear = self.shear(surface, height / width)
        direction, size = shear * valid, smooth_norm(deviation)
        depth = (deviation * direction).sum(2, keepdim=True) / (direction.square().sum(2, keepdim=True) + 1e-6)
        steps = self.forward_steps(deviation)
        camera_sway, sway = self.sway(self.forward_steps(shear)), self.sway(steps)
        links = NeighbourLinks(scene.neighbours.indices.flatten(0, 1), scene.neighbours.strength.flatten(0, 1))
        from_border = reconstruct_by_dilation(residual, scene.regions.border.flatten(0, 1), links, self.HOPS)
        travel = smooth_norm(steps.sum(2)) / self.STEPS
        shear_size, sway_size, camera_sway_size = smooth_norm(shear), smooth_norm(sway), smooth_norm(camera_sway)
        lengths = [size, travel, residual - from_border, shear_size.expand_as(size)]
        ratios = [
            smooth_norm(deviation - depth * direction) / (size + self.NOISE),  # What depth leaves unexplained.
            sway_size / (size + self.NOISE),
            (camera_sway * sway * depth.sign()).sum(2) / (camera_sway_size * sway_size + self.NOISE**2),
            (camera_sway_size / (shear_size + self.NOISE)).expand_as(size),
            valid_share,
        ]
        return {
            "trajectory": torch.stack(lengths, 1).unflatten(0, [clips, count]),
            "parallax": torch.stack(ratios, 1).unflatten(0, [clips, count]),
        }
