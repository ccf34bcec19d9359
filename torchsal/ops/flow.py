"""Dense optical flow that needs no weights. Flow is `(B, 2, H, W)`: x and y, in pixels of its own grid."""

import torch
import torch.nn.functional as F
from torch import Tensor

from . import stencils
from .colour import check_rgb
from .flow_reading import flow_features, stays_inside
from .flow_refining import flow_refine
from .flow_searching import flow_search
from .resizing import resize
from .sampling import warp


def resize_flow(flow: Tensor, height: int, width: int) -> Tensor:
    """Resample flow, and express it in pixels of the new size."""
    if flow.shape[2] == height and flow.shape[3] == width:
        return flow
    if flow.shape[2] == 2 * height and flow.shape[3] == 2 * width:
        return F.avg_pool2d(flow, 2, divisor_override=8)
    exact = flow if flow.dtype == torch.float64 else flow.float()
    scales = torch.linspace(width / flow.shape[3], height / flow.shape[2], 2, dtype=exact.dtype, device=flow.device)
    return resize(exact * scales.view(2, 1, 1), height, width).to(flow.dtype)


def reverse_flow(flow: Tensor) -> Tensor:
    """Estimate the flow from the second frame to the first, given the flow the other way."""
    return -warp(flow, -warp(flow, -flow))


def exposure_ratio(first: Tensor, second: Tensor, shared: Tensor) -> Tensor:
    """Return the `(B, 1, 1, 1)` factor that makes `second` as bright as `first` on their `shared` pixels."""
    shared = shared.to(first.dtype)
    return ((first * shared).mean([1, 2, 3], True) + 1e-3) / ((second * shared).mean([1, 2, 3], True) + 1e-3)


def search_proposals(
    toll: float = 0.01, near: float = 2.0, middle: float = 6.0, far: float = 14.0, nudge_toll: float = 0.03
) -> Tensor:
    """Return `flow_search`'s table: the flow as it is, no motion, twelve neighbours' flow, and last four nudges.

    Args:
        toll: what any change must gain, so that noise changes nothing.
        near: the distance of the first four neighbours in pixels, and the size of a nudge.
        middle: the distance along each axis of four diagonal neighbours, in pixels.
        far: the distance of the last four neighbours, in pixels.
        nudge_toll: what a nudge must gain. It is a guess, where a neighbour's flow has been tested.
    """
    straight = [(1.0, 0.0), (-1.0, 0.0), (0.0, 1.0), (0.0, -1.0)]
    diagonal = [(1.0, 1.0), (-1.0, 1.0), (1.0, -1.0), (-1.0, -1.0)]
    rows = [[0.0, 0.0, 1.0, 0.0, 0.0, 0.0], [0.0, 0.0, 0.0, 0.0, 0.0, toll]]
    for reach, directions in [(near, straight), (middle, diagonal), (far, straight)]:
        rows += [[reach * x, reach * y, 1.0, 0.0, 0.0, toll] for x, y in directions]
    return torch.tensor(rows + [[0.0, 0.0, 1.0, near * x, near * y, nudge_toll] for x, y in straight])


def _smoothness_weights(image: Tensor, scale: float, floor: float = 0.2, fading: float = 16.0) -> Tensor:
    """Return how firmly neighbours' flow is tied: `scale` times a share that fades with their difference in colour."""
    return torch.rsub((-fading * stencils.steps(image)).exp_(), scale * floor, alpha=-scale)


def _pyramid(first: Tensor, second: Tensor, halved: bool, coarsest: int = 22) -> list[Tensor]:
    """Return both batches as one, at half size and then halved until the short side is at most `coarsest`."""
    height, width = first.shape[2], first.shape[3]
    if not halved:
        height, width = max((height + 1) // 2, 2), max((width + 1) // 2, 2)
        first, second = resize(first, height, width), resize(second, height, width)
    levels = [torch.cat([first, second])]
    while min(height, width) > coarsest:
        height, width = (height + 1) // 2, (width + 1) // 2
        levels.append(resize(levels[-1], height, width))
    return levels


def dense_flow(
    first: Tensor,
    second: Tensor,
    smoothness: float = 5.0,
    warps: int = 3,
    steps: int = 16,
    full_size: bool = True,
    proposals: Tensor | None = None,
    loosening: float = 0.7,
    effort: float = 1.4,
    ceiling: float = 0.5,
    texture: float = 0.004,
    halved: bool = False,
) -> Tensor:
    """Return the flow from `first` to `second`, coarse to fine. The finest level is half size.

    At each level a search lets every pixel adopt a neighbour's flow, which recovers thin and fast objects and keeps
    their outlines sharp, and a variational step then finds the sub-pixel part.

    Args:
        first: `(B, 3, H, W)` RGB floats in [0, 1].
        second: frames of the same shape and type.
        smoothness: the weight of total variation away from colour edges.
        warps: the number of linearisations at each level.
        steps: the solver's steps for each linearisation, at the finest level.
        full_size: if false, return the finest level as it is, in its own pixels.
        proposals: `search_proposals()`. Pass one that is on the device to save its upload.
        loosening: scales `smoothness` for each coarser level, where an object has fewer pixels to hold its own.
        effort: scales `steps` for each of the next three levels, which are cheap and must fill flat regions.
        ceiling: the most that one pixel costs in the search, so that an occlusion does not decide it.
        texture: gradients weaker than this are mostly noise, and count for less.
        halved: whether the frames are at half size already.

    Example:
        >>> dense_flow(torch.rand(1, 3, 48, 64), torch.rand(1, 3, 48, 64)).shape
        torch.Size([1, 2, 48, 64])
    """
    check_rgb("first", first)
    check_rgb("second", second)
    if first.shape != second.shape:
        raise ValueError(f"expected first and second of one shape, got {list(first.shape)} and {list(second.shape)}")
    table = (search_proposals() if proposals is None else proposals).to(first)
    count, pyramid = first.shape[0], _pyramid(first, second, halved)
    coarse_first, coarse_second = pyramid[-1].split(count)
    flow = coarse_first.new_zeros(count, 2, coarse_first.shape[2], coarse_first.shape[3])
    first_light, second_light = (pyramid[-1].mean([1, 2, 3], True) + 1e-3).split(count)
    gain = first_light / second_light
    for level in range(len(pyramid) - 1, -1, -1):
        image = pyramid[level]
        source, target = flow_features(image).split(count)
        target = target * gain
        stiffness = _smoothness_weights(image[:count], smoothness * loosening**level)
        flow = resize_flow(flow, image.shape[2], image.shape[3])
        tried = table[:-8] if level == 0 else table  # The finest level tries no far neighbours and no nudges.
        flow = flow_search(source, target, flow, tried, ceiling)
        for _ in range(warps):
            flow = flow_refine(source, target, flow, stiffness, texture, int(steps * effort ** min(level, 3)))
        if level == len(pyramid) - 1:
            gain = exposure_ratio(coarse_first, warp(coarse_second, flow), stays_inside(flow))
    return resize_flow(flow, first.shape[2], first.shape[3]) if full_size else flow
