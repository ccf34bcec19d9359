"""Motion that is only the depth of a still scene, told from the low rank of its trajectories."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops.surfaces import fit_quadratic, quadratic
from ..runtime.stage import Stage
from ..vision.adjacency import Ties, reconstruct
from ..vision.batched import length, median, quantile, ramp, take
from ..vision.camera import Motion, clarity_of, revised
from ..vision.camera_fit import from_middle, rim_weights
from ..vision.scene import Scene
from .evidence import Evidence
from .walks import Graph, smoothed


class Depth(NamedTuple):
    """What `Parallax` finds.

    Attributes:
        motion: the scene's, less what depth explains.
        scenery: `(B, T, N)` in [0, 1], how surely a superpixel is still, though it moves against the camera.
        rigid: the same, where the camera's path was irregular enough to prove it.
    """

    motion: Motion
    scenery: Tensor
    rigid: Tensor


class Parallax(Stage):
    """Take out of a scene's motion what the camera's travel explains.

    Under a camera that travels, the trajectories of a still scene are a smooth surface plus a part of rank 1: one
    direction in time, times a depth for each. The surface is fitted robustly, and its shear, which no turn or zoom
    gives, is that direction. An object may travel along it too. Unlike a floor or a post, that stands out on all sides.
    Where the camera bobs or sways, as in a walk, no object keeps step with it, and the verdict is sure.

    Args:
        steps: how many partner frames a superpixel is followed through, each way.
    """

    LEAST_OVERLAP = 0.1  # A trajectory ends where less of its superpixel lands on any other.
    NOISE = 0.1  # Of a whole trajectory, in pixels.
    QUIET = 0.25  # The surface is fitted to what lies near this quantile of a frame's residuals,
    ABOVE_QUIET = 3.0  # within this factor.
    DEEPEST = 2.5  # Scenery may lie this many times the surface's own range of depth away from it.
    HOPS = 12  # Enough links to reach the frame's edge from the middle.
    ENCLOSED = (0.2, 0.6)  # The share of its motion by which an object stands out all round.
    MOVING = (0.1, 0.3)  # The residual, in pixels, from which explaining it says something.
    IRREGULAR = (0.1, 0.3)  # The share of the direction's energy that no steady travel gives.
    IN_STEP = (0.3, 0.5)  # The share of a trajectory that depth may leave unexplained, for what keeps step.
    SWAYS_ALONG = (0.45, 0.7)  # The correlation of its sway with the camera's.
    LEFT_OVER = 0.15  # The proof that the edges of such things leave, where they hide the ground.
    OUTLASTS = (0.25, 0.5)  # An object shows in at least this many frames for each in which they do.
    RIGID = (0.4, 0.6)  # The share of the proof nearby that depth must explain for a sure verdict.
    PROOF_WEIGHT = 10.0  # Scales proof to about the weight of average evidence.
    FAINT = 0.02  # Where less of it is in reach, there is no verdict.

    def __init__(self, steps: int = 4) -> None:
        super().__init__()
        self.steps = steps

    def trajectories(self, scene: Scene) -> tuple[Tensor, Tensor]:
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

    def sway(self, steps: Tensor) -> Tensor:
        """Take from `(..., 4 * steps)` what steady travel gives: one step ahead, and its reverse behind."""
        ahead, behind = steps.unflatten(-1, [2, -1, 2]).unbind(-3)
        onward = torch.cat([ahead, -behind], -2)
        return (onward - onward.mean(-2, keepdim=True)).flatten(-2)

    def forward(self, scene: Scene, graph: Graph | None) -> Depth:
        motion, height, width = scene.motion, scene.labels.shape[2], scene.labels.shape[3]
        flow, exists = self.trajectories(scene)
        places, residual = (
            from_middle(scene.regions.centres.flatten(0, 1), height, width),
            motion.residual.flatten(0, 1),
        )
        resting = (
            1
            / (1 + (residual / (self.ABOVE_QUIET * quantile(residual, self.QUIET) + self.NOISE / 2)).square()).square()
        )
        say = rim_weights(places) * scene.regions.areas.flatten(0, 1) * (exists.mean(2) ** 4 + 1e-3) * resting
        surface = fit_quadratic(places, flow, say, 2, noise=self.NOISE, convex=0)
        beyond = (flow - quadratic(places) @ surface) * exists

        shear = self.shear(surface, height / width)
        direction = shear * exists
        depth = (beyond * direction).sum(2, keepdim=True) / (direction.square().sum(2, keepdim=True) + 1e-6)
        size = length(beyond) + 1e-3
        unexplained = (length(beyond - depth.clamp(-self.DEEPEST, self.DEEPEST) * direction) + 1e-3) / size

        ties = Ties(scene.neighbours.others.flatten(0, 1), scene.neighbours.strength.flatten(0, 1))
        reached = reconstruct(residual, scene.regions.border.flatten(0, 1), ties, self.HOPS)
        enclosed = ramp((residual - reached) / (residual + self.NOISE / 2), *self.ENCLOSED)
        kept = torch.maximum(unexplained.square(), enclosed).clamp(max=1).view_as(motion.residual)

        swaying, own_sway = self.sway(shear), self.sway(beyond)
        irregular = swaying.square().sum(2) / (shear.square().sum(2) + 1e-6)
        irregular = ramp(median(irregular.view(len(kept), -1)), *self.IRREGULAR)[..., None]
        alike = (swaying * own_sway * depth.sign()).sum(2) / (length(swaying) * length(own_sway))
        in_step = ((1 - ramp(unexplained, *self.IN_STEP)) * ramp(alike, *self.SWAYS_ALONG)).view_as(kept)
        explained = Evidence(in_step[:, None], self.PROOF_WEIGHT * motion.proof[:, None])
        rigid = ramp(smoothed(explained, graph, self.FAINT)[:, 0], *self.RIGID) * irregular
        scenery = torch.maximum((1 - kept) * ramp(motion.residual, *self.MOVING), rigid)
        kept = kept * (1 - rigid)
        travelling = irregular * clarity_of(motion.proof * rigid).mean(1)[:, None, None]
        proof = (motion.proof * kept.square() - self.LEFT_OVER * travelling).clamp(min=0)
        proof = proof * ramp(clarity_of(proof).mean(1)[:, None, None] / (travelling + 1e-3), *self.OUTLASTS)
        return Depth(revised(motion, motion.residual * kept, proof), scenery, rigid)
