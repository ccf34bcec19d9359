"""Dense optical flow that needs no weights."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops.flow_refine import FlowRefine
from ..ops.flow_search import FlowSearch
from ..ops.grids import stays_inside
from ..ops.resize import Resize
from ..ops.stencils import Blur, Steps
from ..ops.warp import Warp, warp_reference
from .colour import opponent
from .stage import Stage


def resize_flow(flow: Tensor, height: int, width: int) -> Tensor:
    """Resample `(B, 2, H, W)` flow, and express it in pixels of the new size."""
    if flow.shape[2] == height and flow.shape[3] == width:
        return flow
    if flow.shape[2] == 2 * height and flow.shape[3] == 2 * width:
        return F.avg_pool2d(flow, 2, divisor_override=8)
    resized = F.interpolate(flow, [height, width], mode="bilinear", antialias=height < flow.shape[2])
    return torch.cat([resized[:, :1] * (width / flow.shape[3]), resized[:, 1:] * (height / flow.shape[2])], 1)


def reverse_flow(flow: Tensor) -> Tensor:
    """Estimate the flow from the second frame to the first, given the `(B, 2, H, W)` flow the other way."""
    return -warp_reference(flow, -warp_reference(flow, -flow))


def exposure_ratio(first: Tensor, second: Tensor, shared: Tensor) -> Tensor:
    """Return the `(B, 1, 1, 1)` factor that makes `second` as bright as `first` on their `shared` pixels."""
    return ((first * shared).mean([1, 2, 3], True) + 1e-3) / ((second * shared).mean([1, 2, 3], True) + 1e-3)


def _proposals(toll: float) -> Tensor:
    """Return `FlowSearch`'s table: the flow as it is, no motion, neighbours near and far, and last four nudges."""
    straight, diagonal = [(1, 0), (-1, 0), (0, 1), (0, -1)], [(1, 1), (-1, 1), (1, -1), (-1, -1)]
    rows = [[0, 0, 1, 0, 0, 0], [0, 0, 0, 0, 0, toll]]
    for reach, directions in ((2, straight), (6, diagonal), (14, straight)):
        rows += [[reach * x, reach * y, 1, 0, 0, toll] for x, y in directions]
    return torch.tensor(rows + [[0, 0, 1, 2 * x, 2 * y, 3 * toll] for x, y in straight])


class DenseFlow(Stage):
    """Coarse-to-fine flow from `first` to `second`, both `(B, 3, H, W)` RGB in [0, 1], as `(B, 2, H, W)` in pixels.

    At each level a search lets every pixel adopt a neighbour's flow, which recovers thin and fast objects and keeps
    their outlines sharp, and a variational step then finds the sub-pixel part. The finest level is half size.

    Args:
        smoothness: the weight of total variation away from colour edges.
        warps: linearisations at each level.
        steps: solver steps for each, at the finest level. Coarser levels, which are cheap and must fill flat
            regions, take up to 2.7 times as many.
        full_size: if false, return the finest level as it is, in its own pixels.

    Example:
        >>> DenseFlow()(torch.rand(1, 3, 48, 64), torch.rand(1, 3, 48, 64)).shape
        torch.Size([1, 2, 48, 64])
    """

    proposals: Tensor

    def __init__(self, smoothness: float = 5.0, warps: int = 3, steps: int = 16, full_size: bool = True) -> None:
        super().__init__()
        self.smoothness, self.warps, self.steps, self.full_size = smoothness, warps, steps, full_size
        self.register_buffer("proposals", _proposals(0.01), persistent=False)
        self.resize, self.search, self.refine = Resize(), FlowSearch(), FlowRefine()
        self.blur, self.changes, self.warp = Blur(), Steps(), Warp()

    def features(self, image: Tensor) -> Tensor:
        """Return `(B, H, W, 4)`: mostly fine detail and hue, which survive a change of lighting."""
        grey, red, yellow = opponent(image).split(1, 1)
        return torch.stack([0.2 * grey, 2 * (grey - self.blur(grey, 2)), 1.5 * red, 1.5 * yellow], 4)[:, 0]

    def forward(self, first: Tensor, second: Tensor) -> Tensor:
        count, height, width = first.shape[0], max((first.shape[2] + 1) // 2, 2), max((first.shape[3] + 1) // 2, 2)
        pyramid = [torch.cat([self.resize(first, height, width), self.resize(second, height, width)])]
        while min(height, width) > 22:
            height, width = (height + 1) // 2, (width + 1) // 2
            pyramid.append(self.resize(pyramid[-1], height, width))
        flow = pyramid[0].new_zeros(count, 2, height, width)
        gain = exposure_ratio(pyramid[-1][:count], pyramid[-1][count:], stays_inside(flow))
        for level in range(len(pyramid) - 1, -1, -1):
            image = pyramid[level]
            source, target = self.features(image).chunk(2)
            target = target * gain
            stiffness = self.smoothness * 0.7**level * (0.2 + torch.exp(-16 * self.changes(image[:count])))
            proposals = self.proposals[:-4] if level == 0 else self.proposals
            flow = resize_flow(flow, image.shape[2], image.shape[3])
            flow = self.search(source, target, flow, proposals.to(flow), 0.5)
            solves = int(self.steps * 1.4 ** min(level, 3))
            for _ in range(self.warps):
                flow = self.refine(source, target, flow, stiffness, 0.004, solves)
            if level == len(pyramid) - 1:
                gain = exposure_ratio(image[:count], self.warp(image[count:], flow), stays_inside(flow))
        return resize_flow(flow, first.shape[2], first.shape[3]) if self.full_size else flow
