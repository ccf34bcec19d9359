"""Scores for saliency maps.

A map is scored as its 8-bit file would be. F, E, S and MAE then depend only on how many pixels have each level,
inside and outside the truth, in four parts of the frame. So one histogram a frame gives them all, exactly.
"""

from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from torchsal.metrics.overlap import check_pair, labelled_pixels, overlap, ratio
from torchsal.result import mask_boxes

EPS = torch.finfo(torch.float64).eps


class MapScores(NamedTuple):
    """Float64 scores of `T` maps. A curve is `(T, 256)`; its entry `k` keeps the pixels at level `k` or above.

    Attributes:
        precision: a curve.
        recall: a curve.
        f: the F-measure curve, with beta squared 0.3.
        e: the enhanced-alignment curve (Fan et al., 2018).
        s: `(T,)` structure measure (Fan et al., 2017).
        mae: `(T,)` mean absolute error.
    """

    precision: Tensor
    recall: Tensor
    f: Tensor
    e: Tensor
    s: Tensor
    mae: Tensor


def map_scores(saliency: Tensor, truth: Tensor, void: Tensor | None = None) -> MapScores:
    """Score `(T, H, W)` maps, uint8 or float in [0, 1], against bool `truth`. Each map is min-max scaled first.

    Pixels in the bool `void` count for nothing.
    """
    check_pair(saliency, truth)
    known = labelled_pixels(truth, void)
    parts = torch.stack(list(map(_histogram, map(_to_levels, saliency), truth & known, known))).double()
    counts = parts.sum(1)
    values = _scaled_levels(counts.sum(1))
    bins = (values * 255).long().clamp(0, 255)[:, None].expand_as(counts)
    kept = torch.zeros_like(counts).scatter_add(2, bins, counts).flip(2).cumsum(2).flip(2)
    precision, recall, f = overlap(kept[:, 1], kept.sum(1), kept[:, 1, :1], alpha=0.3)
    mae = (counts[:, 0] * values + counts[:, 1] * (1 - values)).sum(1) / counts.sum((1, 2))
    return MapScores(precision, recall, f, _e_measure(kept), _s_measure(parts, values), mae)


def delta_fb(saliency: Tensor, truth: Tensor, grow: float = 0.2, void: Tensor | None = None) -> Tensor:
    """Return `(T,)` mean min-max scaled saliency on the object less that around it; NaN for an empty truth.

    Only the true box counts, grown about its centre by the share `grow` of its width and height.
    """
    check_pair(saliency, truth)
    known = labelled_pixels(truth, void)
    boxes = mask_boxes(truth & known).double()
    margin = (grow / 2 * (boxes[:, 2:] - boxes[:, :2])).round()
    windows = torch.cat([boxes[:, :2] - margin, boxes[:, 2:] + margin], 1).clamp(min=0).long().tolist()
    gaps = []
    for frame, true, counted, (left, top, right, bottom) in zip(saliency, truth, known, windows, strict=True):
        levels = _to_levels(frame)
        low, high = levels.masked_fill(~counted, 255).min(), levels.masked_fill(~counted, 0).max()
        counts = _count_levels(*(plane[top:bottom, left:right] for plane in (levels, true, counted))).double()
        values = (torch.arange(256, device=frame.device) - low).double() / torch.where(high > low, high - low, 1)
        around, inside = ratio(counts @ values, counts.sum(1))
        gaps.append(inside - around)
    return torch.where(boxes[:, 2] > 0, torch.stack(gaps), torch.nan)


def _to_levels(saliency: Tensor) -> Tensor:
    if saliency.dtype == torch.uint8:
        return saliency
    low, high = saliency.aminmax()
    if not (low >= 0 and high <= 1):
        raise ValueError(f"expected saliency as uint8 or in [0, 1], got values from {low.item()} to {high.item()}")
    return saliency.detach().float().mul(255).round_().to(torch.uint8)


def _count_levels(levels: Tensor, truth: Tensor, known: Tensor) -> Tensor:
    """Return `(2, 256)` counts of each level outside and inside the truth, over the `known` pixels."""
    codes = truth.to(torch.int16).mul_(256).add_(levels).masked_fill_(~known, 512)
    return torch.bincount(codes.flatten(), minlength=512)[:512].view(2, 256)


def _histogram(levels: Tensor, truth: Tensor, known: Tensor) -> Tensor:
    """Return `(4, 2, 256)` counts, for the four parts that meet just past the truth's centroid."""
    sides = []
    for across in (1, 0):
        mass = truth.view(torch.uint8).sum(across, dtype=torch.int32).double()
        cut = int(ratio((mass * torch.arange(len(mass), device=mass.device)).sum(), mass.sum()).round()) + 1
        sides.append((slice(cut), slice(cut, None)))
    return torch.stack([_count_levels(levels[part], truth[part], known[part]) for part in product(*sides)])


def _scaled_levels(counts: Tensor) -> Tensor:
    """Return what each of the `(T, 256)` levels becomes under min-max scaling. A flat map stays as it is."""
    # Divided on the host: a GPU multiplies by the reciprocal, and one bit decides a level's threshold.
    values = torch.tensor([level / 255 for level in range(256)], dtype=torch.float64, device=counts.device)
    low = torch.where(counts > 0, values, 1).amin(1, keepdim=True)
    high = torch.where(counts > 0, values, 0).amax(1, keepdim=True)
    return torch.where(high > low, (values - low) / (high - low), values)


def _e_measure(kept: Tensor) -> Tensor:
    """Return the E curve from `(T, 2, 256)` counts of the pixels kept outside and inside the truth."""
    sizes = kept[:, :, :1]
    total, true, chosen = sizes.sum(1), sizes[:, 1], kept.sum(1)
    score = torch.zeros_like(chosen)
    for predicted, pixels in ((0, sizes - kept), (1, kept)):
        for label in (0, 1):
            a, b = predicted - chosen / total, label - true / total
            score += pixels[:, label] * (1 + 2 * a * b / (a * a + b * b + EPS)) ** 2 / 4
    score = torch.where(true == 0, total - chosen, torch.where(true == total, chosen, score))
    return score / (total - 1 + EPS)


def _moments(counts: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    """Return the mean and sample variance of histograms. The variance of a single level is exactly zero."""
    size = counts.sum(-1, keepdim=True)
    mean = (ratio(counts, size) * values).sum(-1, keepdim=True)
    return mean[..., 0], (counts * (values - mean) ** 2 / (size - 1).clamp(min=1)).sum(-1)


def _s_measure(parts: Tensor, values: Tensor) -> Tensor:
    """Return S from `(T, 4, 2, 256)` counts and the `(T, 256)` value of each level."""
    counts = parts.sum(1)
    share = counts.sum(2) / counts.sum((1, 2))[:, None]
    means, variances = _moments(counts, torch.stack([1 - values, values], 1))
    objects = (share * 2 * means / (means**2 + 1 + variances.sqrt() + EPS)).sum(1)

    sizes = parts.sum((2, 3))
    x, x_variance = _moments(parts.sum(2), values[:, None])
    y, y_variance = _moments(parts.sum(3), torch.arange(2, device=parts.device))
    covariance = (parts[:, :, 1] * (values[:, None] - x[..., None])).sum(2) / (sizes - 1).clamp(min=1)
    agreement = 4 * x * y * covariance * (y < 1)
    scale = (x**2 + y**2) * (x_variance + y_variance)
    regions = (torch.where(scale == 0, 1, agreement / (scale + EPS)) * sizes).sum(1) / sizes.sum(1)

    return torch.where(share.amin(1) == 0, (share * means).sum(1), ((objects + regions) / 2).clamp(min=0))
