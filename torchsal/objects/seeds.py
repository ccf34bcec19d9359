"""What a hint means on its own frame."""

import numpy as np
import torch
from torch import Tensor

from ..hints.hint import Hint
from ..ops import link_distances, region_means, resize, slic
from ..ops.grids import pixel_grid
from ..result import mask_boxes
from ..vision.adjacency import geodesic, on_border, touching
from ..vision.blobs import numbered_blobs
from ..vision.superpixels import paint
from .carrying import Sight

WITHIN_BOX = 0.7  # A box names the objects of which it holds this share,
FILLS_BOX = 0.5  # if their own box is this share of it.
SURE_RADIUS = 0.01  # Around a point, in short sides, all is the thing.
LEAST_GROWTH = 1.5  # An outline that is not this many times as large has found no thing.
GRAIN = 0.04  # A step in colour that is texture, and no edge.
LEAST_CUT = 0.1  # An outline that leaves less than this share of a box has failed, and the box itself serves.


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


def _around_point(frame: Tensor, point: Tensor) -> Tensor:
    """Start from what fewer edges part from the `(H, W)` `point` than from the frame's border.

    The result is empty if the outline shrinks to the point, or takes in most of the frame and of its border.
    """
    superpixels = slic(frame)
    labels, regions = superpixels.labels, superpixels.areas.shape[1]
    ties, clicked = touching(labels, regions), region_means(point[None, None].float(), labels, regions)[..., 0] > 0
    steps = (link_distances(region_means(frame, labels, regions), ties.others) - GRAIN).clamp(min=0) + GRAIN / 10
    inward, outward = (geodesic(seeds, ties, steps, regions // 8) for seeds in (on_border(labels, regions), clicked))
    distances = (pixel_grid(frame)[0] - point.nonzero().float().mean(0).flip(0)[:, None, None]).norm(dim=0)
    sure = point | (distances <= SURE_RADIUS * min(point.shape))
    likely = paint(clicked | (outward < inward), labels)[0] | sure
    blobs = numbered_blobs(_graph_cut(frame, torch.ones_like(sure), likely, sure)[None], point.numel())[0]
    thing = blobs == blobs[point].max()
    border = torch.cat([thing[0], thing[-1], thing[:, 0], thing[:, -1]])
    is_ground = (thing.float().mean() > 0.5) & (border.float().mean() > 0.5)
    return thing & (thing.sum() > LEAST_GROWTH * sure.sum() + 2) & ~is_ground


def found_at(point: Tensor, sight: Sight) -> Tensor:
    """Return the mask of the model's object at the `(H, W)` bool `point`, which is empty if it has none there."""
    return (sight.ids[0] == sight.ids[0][point].max()) & (sight.ids[0] > 0) & (sight.saliency[0, 0] > 0.5)


def _found_in(box: Tensor, sight: Sight) -> Tensor:
    ids = sight.ids[0] * (sight.saliency[0, 0] > 0.5)
    held = [
        number for number in ids[box].unique().tolist() if number and box[ids == number].float().mean() > WITHIN_BOX
    ]
    found = torch.isin(ids, ids.new_tensor(held)) & box
    x1, y1, x2, y2 = mask_boxes(found[None])[0]
    return found & ((x2 - x1) * (y2 - y1) > FILLS_BOX * box.sum())


def _seed(hint: Hint, sight: Sight, region: Tensor) -> Tensor:
    if hint.mask is not None:
        return region
    marked = region > 0.5
    found = found_at(marked, sight) if hint.box is None else _found_in(marked, sight)
    if found.any():
        return found.float()
    if hint.box is None:
        if not (found := _around_point(sight.frame, marked)).any():
            hint.report_miss()
        return found.float()
    cut = _graph_cut(sight.frame, marked, marked, torch.zeros_like(marked))
    return (cut if cut.sum() > LEAST_CUT * marked.sum() else marked).float()


def seeds_of(hints: list[Hint], sight: Sight, size: tuple[int, int]) -> Tensor:
    """Return a `(H, W)` map at the working size for each of one frame's `hints`, which speak of frames of `size`.

    A point or a box names what the model found there, or else what stands out in colour. Where hints of different
    ids name the same pixels, the nearer hint has them.
    """
    regions = torch.stack([hint.region(*size, sight.frame.device) for hint in hints])[None].float()
    regions = resize(regions, *sight.ids.shape[1:])[0]
    regions /= regions.amax([1, 2], keepdim=True)
    seeds = torch.stack([_seed(hint, sight, region) for hint, region in zip(hints, regions, strict=True)])
    grid = pixel_grid(sight.frame)
    middles = (grid * regions[:, None]).sum([2, 3], keepdim=True) / regions.sum([1, 2]).view(-1, 1, 1, 1)
    ids = torch.tensor([hint.id for hint in hints], device=seeds.device)
    nearest = (grid - middles).norm(dim=1).masked_fill(seeds < 0.5, torch.inf).argmin(0)
    return seeds * (((seeds >= 0.5).sum(0) < 2) | (ids[nearest] == ids[:, None, None]))
