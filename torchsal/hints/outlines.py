"""Outlining by colour what a point or a box names, where the model has found nothing."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import components, link_distances, region_means, slic
from ..ops.grids import pixel_grid
from ..result import mask_boxes
from ..vision.adjacency import geodesic, on_border, touching
from ..vision.superpixels import paint

SURE_RADIUS = 0.01  # Around a point, in short sides, all is the thing.
LEAST_GROWTH = 1.5  # An outline that is not this many times as large has found no thing.
GRAIN = 0.04  # A step in colour between superpixels that is texture, and no edge.
GROUND = 0.15  # What has this share of the frame's border is the ground.
DETAIL_REACH = 0.075  # A detail lies within this many short sides of its point,
LEAST_DEPTH = 0.05  # behind edges that add up to this change in colour,
DETAIL_DEPTH = 0.4  # and takes in what lies behind this share of them.
DETAIL_CELLS = 20  # It is outlined on a grid of at most this many cells to each side of the point.
LEAST_CUT = 0.1  # An outline that leaves less than this share of a box has found no thing.


def _graph_cut(frame: Tensor, allowed: Tensor, likely: Tensor, sure: Tensor, rounds: int = 4) -> Tensor:
    """Outline a thing by GrabCut, on the host, from three nested `(H, W)` masks."""
    import cv2  # Only a hint on something that the model has not found needs it.

    if likely.all() or not likely.any():
        return likely
    kinds = np.array([cv2.GC_BGD, cv2.GC_PR_BGD, cv2.GC_PR_FGD, cv2.GC_FGD], np.uint8)
    trimap = kinds[(allowed.long() + likely + sure).numpy(force=True)]
    image = (255 * frame[0]).round().byte().permute(1, 2, 0).contiguous().numpy(force=True)
    cv2.setRNGSeed(0)
    cv2.grabCut(image, trimap, (0, 0, 0, 0), np.zeros((1, 65)), np.zeros((1, 65)), rounds, cv2.GC_INIT_WITH_MASK)
    return torch.from_numpy(np.isin(trimap, kinds[2:])).to(frame.device)


def _surroundings(marked: Tensor, margin: int) -> tuple[slice, slice]:
    x1, y1, x2, y2 = map(int, mask_boxes(marked[None])[0].tolist())
    return slice(max(y1 - margin, 0), y2 + margin), slice(max(x1 - margin, 0), x2 + margin)


def _blob_at(mask: Tensor, point: Tensor) -> Tensor:
    blobs = components((mask | point)[None].int())[0]
    return blobs == blobs[point].max()


def _whole_thing(frame: Tensor, point: Tensor, sure: Tensor, free: Tensor) -> Tensor:
    """Cut out what fewer edges part from the point than from the frame's border."""
    superpixels = slic(frame)
    labels, regions = superpixels.labels, superpixels.areas.shape[1]
    ties, clicked = touching(labels, regions), region_means(point[None, None].float(), labels, regions)[..., 0] > 0
    steps = (link_distances(region_means(frame, labels, regions), ties.others) - GRAIN).clamp(min=0) + GRAIN / 10
    inward, outward = (geodesic(seeds, ties, steps, regions // 8) for seeds in (on_border(labels, regions), clicked))
    likely = paint(clicked | (outward < inward), labels)[0] & free | sure
    return _blob_at(_graph_cut(frame, free | sure, likely, sure), point)


def _detail(frame: Tensor, point: Tensor, sure: Tensor, free: Tensor) -> Tensor:
    """Return what edges enclose close around the point, such as a shoe in the colour of the pavement."""
    reach = max(round(DETAIL_REACH * min(point.shape)), 3)
    window, cell = _surroundings(point, reach), -(-reach // DETAIL_CELLS)
    planes = torch.cat([frame[0], sure[None], ~free[None]])[:, window[0], window[1]]
    cells = F.avg_pool2d(planes, cell, ceil_mode=True)
    count, clicked, taken = cells[0].numel(), cells[3].view(1, -1) > 0, cells[4].flatten() > 0.5
    labels = torch.arange(count, dtype=torch.int32, device=frame.device).view(1, *cells.shape[1:])
    ties, hops = touching(labels, count, 4), 3 * reach // cell
    steps = link_distances(cells[None, :3].flatten(2).mT.contiguous(), ties.others)
    steps = (steps - steps.median()).clamp(min=0) + taken[ties.others]
    inward = geodesic(on_border(labels, count), ties, steps, hops)
    outward = geodesic(clicked, ties, steps + GRAIN / 10, hops)
    depth = inward[clicked].median()
    enclosed = (inward > DETAIL_DEPTH * depth) & (outward < inward + depth) | taken
    rounded = F.avg_pool2d(enclosed.view(1, *labels.shape).float(), 3, 1, 1)
    detail = torch.zeros_like(point)
    detail[window] = F.interpolate(rounded, planes.shape[1:])[0, 0] > 0.5
    return _blob_at(detail & free & (depth > LEAST_DEPTH), point)


def around_point(frame: Tensor, point: Tensor, free: Tensor) -> Tensor:
    """Return what stands out in a `(1, 3, H, W)` frame around the `(H, W)` bool `point`, among the `free` pixels.

    An outline that runs into the frame's border may have leaked into the ground, so a detail at the point goes before
    it. The result is empty if there is neither.
    """
    distances = (pixel_grid(frame)[0] - point.nonzero().float().mean(0).flip(0)[:, None, None]).norm(dim=0)
    sure = point | (distances <= SURE_RADIUS * min(point.shape)) & free
    least = LEAST_GROWTH * sure.sum() + 2
    whole = _whole_thing(frame, point, sure, free)
    whole &= whole.sum() > least
    border = torch.cat([whole[0], whole[-1], whole[:, 0], whole[:, -1]]).float().mean()
    if whole.any() and border == 0:
        return whole
    detail = _detail(frame, point, sure, free)
    return detail if detail.sum() > least else whole & (border < GROUND)


def around_box(frame: Tensor, box: Tensor) -> Tensor:
    """Return what stands out from its surroundings in the `(H, W)` bool `box`, which may be nothing."""
    window, cut = _surroundings(box, 4 + int(box.sum() ** 0.5)), torch.zeros_like(box)
    cut[window] = _graph_cut(frame[..., window[0], window[1]], box[window], box[window], cut[window])
    return cut & (cut.sum() > LEAST_CUT * box.sum())
