"""Fitting a model on batches of clips, and scoring it on labelled frames."""

import os
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ..fusion.fitting import COVERED, UNLABELLED, FitSchedule, LabelledBatch, fit
from ..longterm.model import LongTermSaliency
from ..longterm.overrides import Overrides
from ..streaming import stream_batches
from .labelled import LabelledClip


class Scores(NamedTuple):
    """`jaccard` is the mean IoU of the frames, `f1` is over all their pixels, and `invented` is the share of empty
    frames that have a mark. One that does not apply is NaN."""

    jaccard: float
    f1: float
    invented: float


def fit_model(
    model: LongTermSaliency, batches: Dataset[LabelledBatch], schedule: FitSchedule, seed: int = 0
) -> Iterator[Tensor]:
    """Fit the model's fusion on its device, and yield the loss after each batch."""
    assert model.fusion is not None
    on_gpu = model.precision.is_cuda
    workers = max((os.cpu_count() or 1) - 2, 1) if on_gpu else 0
    loader = DataLoader(
        batches,
        None,
        sampler=range(schedule.batches),
        num_workers=workers,
        pin_memory=on_gpu,
        generator=torch.Generator(),
    )

    def planes_of(clips: Tensor, later: Tensor | None) -> dict[str, Tensor]:
        with model.running():
            return model.analyse_clips(clips, Overrides(None, None, None), None, later, False).planes

    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)  # A forked worker would wait forever for OpenCV's threads, which it does not inherit.
    try:
        yield from fit(model.fusion, planes_of, loader, schedule, seed)
    finally:
        cv2.setNumThreads(threads)


@torch.no_grad()
def score_clip(model: LongTermSaliency, clip: LabelledClip) -> Scores:
    video = torch.from_numpy(np.stack(clip.frames)).permute(0, 3, 1, 2).contiguous()
    found = torch.cat([batch.result.mask.cpu() for batch in stream_batches(model, video)])[list(clip.masks)]
    masks = torch.from_numpy(np.stack(list(clip.masks.values())))
    found, wanted = found & (masks != UNLABELLED), masks == COVERED
    marked, there, shared = (one.flatten(1).count_nonzero(1).double() for one in (found, wanted, found & wanted))
    jaccard = (shared / (marked + there - shared)).nan_to_num(1.0).mean()
    f1 = 2 * shared.sum() / (marked + there).sum() if there.any() else torch.nan
    return Scores(float(jaccard), float(f1), float((marked[there == 0] > 0).double().mean()))


def mean_scores(scores: list[Scores]) -> Scores:
    return Scores(*torch.tensor(scores).nanmean(0).tolist())
