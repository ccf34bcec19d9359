"""The DAVSOD and DAVIS protocol: average over a clip's frames, then over clips, and take a curve's peak last."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torchsal.metrics.boxes import boundary_displacement, box_overlap
from torchsal.metrics.maps import delta_fb, map_scores
from torchsal.metrics.masks import boundary_f, check_masks, jaccard, mask_overlap
from torchsal.metrics.overlap import labelled_pixels
from torchsal.result import mask_boxes

Scores = dict[str, Tensor]
"""Float64 tensors by name. `maxF`, `maxE`, `precision` and `recall` hold curves over 256 thresholds."""


def scored_range(count: int) -> slice:
    """Return which of `count` labelled frames are scored: all but the first and last, unless that leaves none."""
    return slice(1, -1) if count > 2 else slice(None)


def score_frames(
    saliency: Tensor | None, mask: Tensor | None, boxes: Tensor | None, truth: Tensor, void: Tensor | None = None
) -> Scores:
    """Score each frame, with arguments as for `score_clip`. A score that needs an object is NaN without one."""
    known = labelled_pixels(truth, void)
    truth = truth if void is None else truth.masked_fill(void, 0)
    true_boxes = mask_boxes(truth)
    scores: Scores = {}
    on_objects: Scores = {}
    if saliency is not None:
        maps = map_scores(saliency, truth, void)
        scores |= {"maxF": maps.f, "S": maps.s, "maxE": maps.e, "MAE": maps.mae}
        scores |= {"precision": maps.precision, "recall": maps.recall, "deltaFB": delta_fb(saliency, truth, void=void)}
    if mask is not None:
        check_masks(mask, truth)
        mask = mask & known  # As DAVIS does: both masks are emptied there.
        scores |= {"J": jaccard(mask, truth), "boundaryF": boundary_f(mask, truth)}
        on_objects |= zip(("maskP", "maskR", "maskF"), mask_overlap(mask, truth), strict=True)
    if boxes is not None:
        on_objects |= zip(("boxP", "boxR", "boxF"), box_overlap(boxes, true_boxes), strict=True)
        on_objects["BDE"] = boundary_displacement(boxes, true_boxes)
    return scores | {name: torch.where(true_boxes[:, 2] > 0, value, torch.nan) for name, value in on_objects.items()}


def score_clip(
    saliency: Tensor | None, mask: Tensor | None, boxes: Tensor | None, truth: Tensor, void: Tensor | None = None
) -> Scores:
    """Return one clip's mean scores, leaving out its first and last frame. Pass None for what you do not have.

    Args:
        saliency: `(T, H, W)` uint8, or float in [0, 1].
        mask: `(T, H, W)` bool.
        boxes: `(T, 4)` `x1, y1, x2, y2`; zeros where there is no object.
        truth: `(T, H, W)` bool.
        void: `(T, H, W)` bool, the pixels that are neither object nor background, if there are any.
    """
    frames = score_frames(saliency, mask, boxes, truth, void)
    return {name: value[scored_range(len(truth))].nanmean(0) for name, value in frames.items()}


def average(scores: Sequence[Scores]) -> Scores:
    """Return the mean of several clips' or frames' scores, passing over NaN. Curves stay curves."""
    if not scores or any(entry.keys() != scores[0].keys() for entry in scores):
        raise ValueError("expected at least one set of scores, and the same names in each")
    return {name: torch.stack([entry[name] for entry in scores]).nanmean(0) for name in scores[0]}


def summarize(clips: Sequence[Scores]) -> dict[str, float]:
    """Return the figures to report for the clips that `score_clip` scored, without the PR curve."""
    return {name: value.max().item() for name, value in average(clips).items() if name not in ("precision", "recall")}
