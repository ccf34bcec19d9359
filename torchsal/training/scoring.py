"""Scoring a model on labelled frames."""

from typing import NamedTuple

import numpy as np
import torch

from ..longterm.model import LongTermSaliency
from ..streaming import stream_batches
from .labelled import COVERED, UNLABELLED, LabelledClip


class ClipScores(NamedTuple):
    """`jaccard` is the mean IoU of the frames. `f1` is over all their pixels, and is NaN if they show no object."""

    jaccard: float
    f1: float


@torch.no_grad()
def score_clip(model: LongTermSaliency, clip: LabelledClip) -> ClipScores:
    video = torch.from_numpy(np.stack(clip.frames)).permute(0, 3, 1, 2).contiguous()
    masks = torch.cat([batch.result.mask.cpu() for batch in stream_batches(model, video)])[list(clip.masks)]
    labels = torch.from_numpy(np.stack(list(clip.masks.values())))
    masks, truth = masks & (labels != UNLABELLED), labels == COVERED
    predicted, true, shared = (pixels.flatten(1).count_nonzero(1).double() for pixels in (masks, truth, masks & truth))
    jaccard = (shared / (predicted + true - shared)).nan_to_num(1.0).mean()
    f1 = 2 * shared.sum() / (predicted + true).sum() if true.any() else torch.nan
    return ClipScores(float(jaccard), float(f1))


def mean_scores(scores: list[ClipScores]) -> ClipScores:
    return ClipScores(*torch.tensor(scores).nanmean(0).tolist())
