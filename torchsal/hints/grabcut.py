"""Segmenting by colour what a point or a box names, where the model has detected nothing."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import components, link_distances, region_means, slic
from ..ops.grids import pixel_grid
from ..result import mask_boxes
from ..vision.adjacency import border_superpixels, geodesic_distance, link_neighbours
from ..vision.superpixels import paint

ROUNDS = 4  # The iterations of GrabCut.
SURE_RADIUS = 0.01  # All within this many short sides of a point belongs to its object.
MIN_GROWTH = 1.5  # A point's mask is no object unless it is this many times as large as the sure disc around the point.
TEXTURE_STEP = 0.04  # A step in colour between superpixels of up to this much is texture, and no edge.
GROUND_BORDER = 0.15  # A mask that has this share of the frame's border is the background.
DETAIL_REACH = 0.075  # A detail lies within this many short sides of its point.
DETAIL_CONTRAST = 0.05  # The edges between a detail's point and its surroundings add up to this change in colour.
DETAIL_DEPTH = 0.4  # A detail takes in what lies behind this share of the edges around its point.
DETAIL_CELLS = 20  # A detail is segmented on a grid of at most this many cells to each side of the point.
MIN_BOX_SHARE = 0.1  # A box's mask is no object unless it fills more than this share of the box.


def _grabcut(frame: Tensor, allowed: Tensor, likely: Tensor, sure: Tensor) -> Tensor:
    """Segment an object by GrabCut, on the host, from three nested `(H, W)` masks."""
    import cv2  # Only a hint on something that the model has not detected needs it.

    if likely.all() or not likely.any():
        return likely
    classes = np.array([cv2.GC_BGD, cv2.GC_PR_BGD, cv2.GC_PR_FGD, cv2.GC_FGD], np.uint8)
    trimap = classes[(allowed.long() + likely + sure).numpy(force=True)]
    image = (255 * frame[0]).round().byte().permute(1, 2, 0).contiguous().numpy(force=True)
    cv2.setRNGSeed(0)
    cv2.grabCut(image, trimap, (0, 0, 0, 0), np.zeros((1, 65)), np.zeros((1, 65)), ROUNDS, cv2.GC_INIT_WITH_MASK)
    return torch.from_numpy(np.isin(trimap, classes[2:])).to(frame.device)


def _padded_window(mask: Tensor, margin: int) -> tuple[slice, slice]:
    x1, y1, x2, y2 = map(int, mask_boxes(mask[None])[0].tolist())
    return slice(max(y1 - margin, 0), y2 + margin), slice(max(x1 - margin, 0), x2 + margin)


def _component_at(mask: Tensor, point: Tensor) -> Tensor:
    blobs = components((mask | point)[None].int())[0]
    return blobs == blobs[point].max()


def _segment_object(frame: Tensor, point: Tensor, sure: Tensor, free: Tensor) -> Tensor:
    """Segment the pixels that are geodesically nearer to the point than to the frame's border."""
    superpixels = slic(frame)
    labels, regions = superpixels.labels, superpixels.areas.shape[1]
    graph = link_neighbours(labels, regions)
    clicked = region_means(point[None, None].float(), labels, regions)[..., 0] > 0
    steps = link_distances(region_means(frame, labels, regions), graph.indices)
    steps = (steps - TEXTURE_STEP).clamp(min=0) + TEXTURE_STEP / 10
    from_border = geodesic_distance(border_superpixels(labels, regions), graph, steps, regions // 8)
    from_point = geodesic_distance(clicked, graph, steps, regions // 8)
    likely = paint(clicked | (from_point < from_border), labels)[0] & free | sure
    return _component_at(_grabcut(frame, free | sure, likely, sure), point)


def _segment_detail(frame: Tensor, point: Tensor, sure: Tensor, free: Tensor) -> Tensor:
    """Return what edges enclose close around the point, such as a shoe in the colour of the pavement."""
    reach = max(round(DETAIL_REACH * min(point.shape)), 3)
    window, cell = _padded_window(point, reach), -(-reach // DETAIL_CELLS)
    planes = torch.cat([frame[0], sure[None], ~free[None]])[:, window[0], window[1]]
    cells = F.avg_pool2d(planes, cell, ceil_mode=True)
    count, clicked, taken = cells[0].numel(), cells[3].view(1, -1) > 0, cells[4].flatten() > 0.5
    labels = torch.arange(count, dtype=torch.int32, device=frame.device).view(1, *cells.shape[1:])
    graph, hops = link_neighbours(labels, count, 4), 3 * reach // cell
    steps = link_distances(cells[None, :3].flatten(2).mT.contiguous(), graph.indices)
    steps = (steps - steps.median()).clamp(min=0) + taken[graph.indices]
    from_border = geodesic_distance(border_superpixels(labels, count), graph, steps, hops)
    from_point = geodesic_distance(clicked, graph, steps + TEXTURE_STEP / 10, hops)
    depth = from_border[clicked].median()
    enclosed = (from_border > DETAIL_DEPTH * depth) & (from_point < from_border + depth) | taken
    rounded = F.avg_pool2d(enclosed.view(1, *labels.shape).float(), 3, 1, 1)
    detail = torch.zeros_like(point)
    detail[window] = F.interpolate(rounded, planes.shape[1:])[0, 0] > 0.5
    return _component_at(detail & free & (depth > DETAIL_CONTRAST), point)


def segment_point(frame: Tensor, point: Tensor, free: Tensor) -> Tensor:
    """Return what stands out in a `(1, 3, H, W)` frame around the `(H, W)` bool `point`, among the `free` pixels.

    A mask that reaches the frame's border may have leaked into the background, so a detail at the point is preferred
    to it. The result is empty if there is neither.
    """
    distances = (pixel_grid(frame)[0] - point.nonzero().float().mean(0).flip(0)[:, None, None]).norm(dim=0)
    sure = point | (distances <= SURE_RADIUS * min(point.shape)) & free
    min_area = MIN_GROWTH * sure.sum() + 2
    whole = _segment_object(frame, point, sure, free)
    whole &= whole.sum() > min_area
    border = torch.cat([whole[0], whole[-1], whole[:, 0], whole[:, -1]]).float().mean()
    if whole.any() and border == 0:
        return whole
    detail = _segment_detail(frame, point, sure, free)
    return detail if detail.sum() > min_area else whole & (border < GROUND_BORDER)


def segment_box(frame: Tensor, box: Tensor) -> Tensor:
    """Return what stands out from its surroundings in the `(H, W)` bool `box`, which may be nothing."""
    window, mask = _padded_window(box, 4 + int(box.sum() ** 0.5)), torch.zeros_like(box)
    mask[window] = _grabcut(frame[..., window[0], window[1]], box[window], box[window], mask[window])
    return mask & (mask.sum() > MIN_BOX_SHARE * box.sum())
