"""How superpixels move over several frames, and how much of that is only the depth of a still scene."""

import torch
from torch import Tensor

from ..ops.surfaces import fit_quadratic, quadratic
from ..runtime.stage import Stage
from ..vision.adjacency import NeighbourLinks, reconstruct
from ..vision.batched import length, quantile, take
from ..vision.camera.fit import from_middle, rim_weights
from ..vision.scene import Scene


class Trajectories(Stage):
    """Follow each superpixel along the flow, and measure its trajectory against the camera's travel.

    Under a camera that travels, the trajectories of a still scene are a smooth surface plus a part of rank 1: one
    direction in time, times a depth for each. The surface is fitted robustly, and its shear, which no turn or zoom
    gives, is that direction. An object may travel along it too. Unlike a floor or a post, that stands out on all sides,
    and it does not keep step with a camera that bobs or sways.

    Args:
        steps: how many partner frames a superpixel is followed through, each way.
    """

    LEAST_OVERLAP = 0.1  # A trajectory ends where less of its superpixel lands on any other.
    NOISE = 0.1  # Of a whole trajectory, in pixels.
    QUIET = 0.25  # The surface is fitted to what lies near this quantile of a frame's residuals,
    ABOVE_QUIET = 3.0  # within this factor.

    def __init__(self, steps: int = 4) -> None:
        super().__init__()
        self.steps = steps

    def follow(self, scene: Scene) -> tuple[Tensor, Tensor]:
        """Return the `(B * T, N, 4 * steps)` flow along each superpixel's way, and which of its entries exist."""
        clips, count, regions = scene.regions.areas.shape
        # Each superpixel has a node for each way, and a node leads to one of the same way.
        ways = torch.arange(2, device=scene.labels.device)
        onward = (2 * scene.successors.others[..., ::4] + ways).flatten(1)
        lands = (scene.successors.strength[..., ::4] > self.LEAST_OVERLAP).flatten(1)
        nodes = [torch.arange(2 * count * regions, device=ways.device).expand(clips, -1)]
        for _ in range(self.steps - 1):
            nodes.append(onward.gather(1, nodes[-1]))
        visited = torch.stack(nodes, 2)
        flow = take(scene.motion.flow.flatten(1, 3), visited).view(clips * count, regions, -1)
        exists = take(lands, visited).int().cumprod(2).repeat_interleave(2, 2)
        return flow, exists.view(flow.shape).to(flow.dtype)

    def shear(self, surface: Tensor, aspect: float) -> Tensor:
        """Return the `(B * T, 1, 4 * steps)` direction in which depth moves a point, from the surface's slopes."""
        by_x, by_y = (aspect * surface[:, 1]).unflatten(1, [-1, 2]), surface[:, 2].unflatten(1, [-1, 2])
        return torch.stack([by_y[..., 0] + by_x[..., 1], by_y[..., 1] - by_x[..., 0]], 2).flatten(1)[:, None]

    def onward(self, steps: Tensor) -> Tensor:
        """Turn `(..., 4 * steps)` into `(..., 2 * steps, 2)` steps that all point forward in time."""
        ahead, behind = steps.unflatten(-1, [2, -1, 2]).unbind(-3)
        return torch.cat([ahead, -behind], -2)

    def sway(self, onward: Tensor) -> Tensor:
        """Return what is left of `onward` steps after steady travel, as `(..., 4 * steps)`."""
        return (onward - onward.mean(-2, keepdim=True)).flatten(-2)

    def forward(self, scene: Scene, hops: int = 8) -> dict[str, Tensor]:
        """A superpixel stands out by the motion that lasts along no path of `hops` links to the frame's edge."""
        height, width, regions = scene.labels.shape[2], scene.labels.shape[3], scene.regions
        flow, exists = self.follow(scene)
        places, residual = (
            from_middle(regions.centres.flatten(0, 1), height, width),
            scene.motion.residual.flatten(0, 1),
        )
        restless = residual / (self.ABOVE_QUIET * quantile(residual, self.QUIET) + self.NOISE / 2)
        lasts = exists.mean(2)
        say = rim_weights(places) * regions.areas.flatten(0, 1) * (lasts**4 + 1e-3) / (1 + restless.square()).square()
        surface = fit_quadratic(places, flow, say, 2, noise=self.NOISE, convex=0)
        beyond = (flow - quadratic(places) @ surface) * exists

        shear = self.shear(surface, height / width)
        direction, size = shear * exists, length(beyond)
        depth = (beyond * direction).sum(2, keepdim=True) / (direction.square().sum(2, keepdim=True) + 1e-6)
        steps = self.onward(beyond)
        swaying, own_sway = self.sway(self.onward(shear)), self.sway(steps)
        ties = NeighbourLinks(scene.neighbours.others.flatten(0, 1), scene.neighbours.strength.flatten(0, 1))
        reached = reconstruct(residual, regions.border.flatten(0, 1), ties, hops)
        lengths = [size, length(steps.sum(2)) / self.steps, residual - reached, length(shear).expand_as(size)]
        shares = [
            length(beyond - depth * direction) / (size + self.NOISE),  # What depth leaves unexplained.
            length(own_sway) / (size + self.NOISE),
            (swaying * own_sway * depth.sign()).sum(2) / (length(swaying) * length(own_sway) + self.NOISE**2),
            (length(swaying) / (length(shear) + self.NOISE)).expand_as(size),
            lasts,
        ]
        return {
            "trajectory": torch.stack(lengths, 1).unflatten(0, scene.labels.shape[:2]),
            "parallax": torch.stack(shares, 1).unflatten(0, scene.labels.shape[:2]),
        }
