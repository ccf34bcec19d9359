"""Scores result folders, and shows the scores as a table, as JSON or as a page."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from rich.progress import Progress

from torchsal.cli.terminal import printable, say
from torchsal.metrics import (
    Scores,
    average,
    id_pairs,
    identity_scores,
    score_frames,
    scored_range,
    summarize,
    track_scores,
)
from torchsal.results.report.html import picture_uri, polyline, write_page
from torchsal.results.report.thumbnails import BOX, outline, shrink
from torchsal.results.truth.masks import EvaluationClip, labelled_clips
from torchsal.results.truth.track_files import read_mot_truth
from torchsal.results.truth.tracks import TrackedClip, tracked_clips, truth_files

COLUMNS = (
    "maxF",
    "S",
    "maxE",
    "MAE",
    "J",
    "boundaryF",
    "boxF",
    "BDE",
    "idJ",
    "extraIds",
    "HOTA",
    "DetA",
    "AssA",
    "IDF1",
    "MOTA",
    "IDSW",
)
WORST_CLIPS = 8


class Scored(NamedTuple):
    """A clip with its mean scores and the name of its worst frame, which tracks have none of."""

    clip: EvaluationClip | TrackedClip
    scores: Scores
    worst: str


def find_labelled(results: Path, truth: Path, listed: Path | None) -> Sequence[EvaluationClip | TrackedClip]:
    """Return every clip of `truth`, or those in the file `listed`, with its results."""
    files = truth_files(truth)
    return tracked_clips(results, files, listed) if files else labelled_clips(results, truth, listed)


def score_clips(clips: Sequence[EvaluationClip | TrackedClip], bars: Progress) -> list[Scored]:
    """Score what `find_labelled` returns."""
    tracked = [_score_tracks(clip) for clip in clips if isinstance(clip, TrackedClip)]
    return tracked or _score_masks([clip for clip in clips if isinstance(clip, EvaluationClip)], bars)


def _score_tracks(clip: TrackedClip) -> Scored:
    if clip.is_part():
        say(f"warning: {clip.name} was run with --start or --end; true boxes outside that part count as missed")
    return Scored(clip, track_scores(clip.read_found(), *read_mot_truth(clip.truth)), "")


def _score_masks(clips: Sequence[EvaluationClip], bars: Progress) -> list[Scored]:
    """Score the clips one frame at a time, under the protocol of `score_clip`."""
    task = bars.add_task("Scoring", total=sum(len(clip.frames[scored_range(len(clip.frames))]) for clip in clips))
    scored = []
    for clip in clips:
        frames = {}
        for frame in clip.frames[scored_range(len(clip.frames))]:
            frames[frame] = {name: value[0] for name, value in score_frames(*clip.read(frame)).items()}
            bars.advance(task)
        scores = average(list(frames.values()))
        if "objects" in clip.outputs:
            scores |= identity_scores(torch.cat([id_pairs(*clip.read_ids(frame)) for frame in clip.frames]))
        quality = {frame: one[_rank(scores)].max().nan_to_num(math.inf).item() for frame, one in frames.items()}
        scored.append(Scored(clip, scores, min(quality, key=quality.__getitem__)))
    return scored


def as_table(scored: Sequence[Scored]) -> str:
    """Return a row for each clip and one for the mean."""
    mean = summarize([one.scores for one in scored])
    columns = [name for name in COLUMNS if name in mean]
    named = [(printable(one.clip.name), summarize([one.scores])) for one in scored] + [("mean", mean)]
    rows = [("clip", columns)] + [(clip, [_figure(name, scores[name]) for name in columns]) for clip, scores in named]
    width = max(len(clip) for clip, _ in rows)
    return "\n".join(
        clip.ljust(width)
        + "".join(cell.rjust(max(7, len(name) + 2)) for name, cell in zip(columns, cells, strict=True))
        for clip, cells in rows
    )


def as_json(scored: Sequence[Scored]) -> str:
    """Return the means, and each clip's scores under `clips`. A score that is not defined is null."""

    def figures(clips: Sequence[Scored]) -> dict[str, Any]:
        scores = summarize([one.scores for one in clips])
        return {name: None if math.isnan(value) else round(value, 6) for name, value in scores.items()}

    return json.dumps(figures(scored) | {"clips": {one.clip.name: figures([one]) for one in scored}}, indent=1)


def write_report(path: Path, title: str, scored: Sequence[Scored]) -> None:
    """Write the page with the PR curves and the worst clips."""
    mean = average([one.scores for one in scored])
    rank = _rank(mean)
    ranked = sorted(scored, key=lambda one: one.scores[rank].max().nan_to_num(math.inf).item())
    clips = [
        {
            "name": one.clip.name,
            "scores": summarize([one.scores]),
            "curve": _curve(one.scores),
            "frame": one.worst,
            "picture": _picture(one.clip, one.worst)
            if place < WORST_CLIPS and isinstance(one.clip, EvaluationClip)
            else None,
        }
        for place, one in enumerate(ranked)
    ]
    write_page(
        path,
        "eval.html",
        title=title,
        clips=clips,
        mean=summarize([mean]),
        curve=_curve(mean),
        rank=rank,
        columns=[name for name in COLUMNS if name in mean],
        figure=_figure,
    )


def _rank(scores: Scores) -> str:
    """Return the name of the score that says which clip or frame is worst."""
    return next(name for name in ("J", "S", "boxF", "HOTA") if name in scores)


def _figure(name: str, value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.{1 if name in ('BDE', 'IDSW') else 3}f}"


def _curve(scores: Scores) -> str:
    return polyline(scores["recall"].tolist(), scores["precision"].tolist()) if "recall" in scores else ""


def _picture(clip: EvaluationClip, frame: str) -> str:
    """Return a frame's prediction with the true outline, as a data URI."""
    saliency, mask, boxes, truth, _ = clip.read(frame)
    if saliency is None:
        saliency = (torch.zeros_like(truth) if mask is None else mask).to(torch.uint8) * 255
    image = cv2.cvtColor(saliency[0].numpy(), cv2.COLOR_GRAY2RGB)
    line = max(1, max(image.shape) // 200)
    outline(image, truth[0].numpy().astype(np.uint8), line)
    if boxes is not None and boxes.any():
        left, top, right, bottom = boxes[0].clamp(-1, max(image.shape)).round().int().tolist()
        cv2.rectangle(image, (left, top), (right - 1, bottom - 1), BOX, line)
    return picture_uri(shrink(image, 400))
