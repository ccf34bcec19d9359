"""Scores result folders, and shows the scores as a table, as JSON or as a page."""

import json
import math
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from rich.progress import Progress

from torchsal import metrics
from torchsal.cli.terminal import print_message, printable
from torchsal.metrics import Scores
from torchsal.results.overlay import TINT
from torchsal.results.report.html import jpeg_data_uri, polyline, write_page
from torchsal.results.report.thumbnails import shrink
from torchsal.results.truth.masks import MaskClip, pair_mask_clips
from torchsal.results.truth.track_files import read_mot_truth
from torchsal.results.truth.tracks import TrackClip, find_track_files, pair_track_clips

MASK_COLUMNS = "maxF", "S", "maxE", "MAE", "J", "boundaryF", "boxF", "BDE", "idJ", "extraIds"
COLUMNS = *MASK_COLUMNS, "HOTA", "DetA", "AssA", "IDF1", "MOTA", "IDSW"
WORST_CLIPS = 8  # The page shows a frame of this many clips.
BOX_COLOUR = 255, 225, 60  # The RGB of a predicted box on such a frame.


class ScoredClip(NamedTuple):
    """A clip with its mean scores and the name of its worst frame. That is empty for tracks."""

    clip: MaskClip | TrackClip
    scores: Scores
    worst_frame: str


def pair_clips(results: Path, truth: Path, clip_list: Path | None) -> Sequence[MaskClip | TrackClip]:
    """Return every clip of `truth`, or those in the file `clip_list`, with its results."""
    files = find_track_files(truth)
    return pair_track_clips(results, files, clip_list) if files else pair_mask_clips(results, truth, clip_list)


def score_clips(clips: Sequence[MaskClip | TrackClip], bars: Progress) -> list[ScoredClip]:
    """Score what `pair_clips` returns."""
    frames = [clip.frames for clip in clips if isinstance(clip, MaskClip)]
    total = sum(len(names[metrics.scored_range(len(names))]) for names in frames)
    advance = partial(bars.advance, bars.add_task("Scoring", total=total, visible=total > 0))
    return [_score_masks(clip, advance) if isinstance(clip, MaskClip) else _score_tracks(clip) for clip in clips]


def _score_tracks(clip: TrackClip) -> ScoredClip:
    if clip.is_part():
        effect = "true boxes outside that part count as missed"
        print_message(f"warning: {clip.name} was run with --start or --end; {effect}")
    return ScoredClip(clip, metrics.track_scores(clip.read_prediction(), *read_mot_truth(clip.truth)), "")


def _score_masks(clip: MaskClip, advance: Callable[[], None]) -> ScoredClip:
    """Score a clip one frame at a time, under the protocol of `score_clip`. `advance` is called after each frame."""
    by_frame = {}
    for frame in clip.frames[metrics.scored_range(len(clip.frames))]:
        by_frame[frame] = {name: value[0] for name, value in metrics.score_frames(*clip.read(frame)).items()}
        advance()
    scores = metrics.average(list(by_frame.values()))
    if "objects" in clip.outputs:
        scores |= metrics.identity_scores(torch.cat([metrics.id_pairs(*clip.read_ids(frame)) for frame in clip.frames]))
    return ScoredClip(clip, scores, min(by_frame, key=lambda frame: _quality(by_frame[frame])))


def format_table(scored: Sequence[ScoredClip]) -> str:
    """Return a row for each clip and one for the mean."""
    mean = metrics.summarize([result.scores for result in scored])
    columns = [name for name in COLUMNS if name in mean]
    named = [(printable(clip.name), metrics.summarize([scores])) for clip, scores, _ in scored] + [("mean", mean)]
    rows = [["clip", *columns]]
    rows += [[clip, *(_format_score(name, scores[name]) for name in columns)] for clip, scores in named]
    first, widths = max(len(row[0]) for row in rows), [max(7, len(name) + 2) for name in columns]
    return "\n".join(clip.ljust(first) + "".join(map(str.rjust, cells, widths)) for clip, *cells in rows)


def format_json(scored: Sequence[ScoredClip]) -> str:
    """Return the means, and each clip's scores under `clips`. A score that is not defined is null."""

    def figures(clips: Sequence[ScoredClip]) -> dict[str, Any]:
        scores = metrics.summarize([result.scores for result in clips])
        return {name: None if math.isnan(value) else round(value, 6) for name, value in scores.items()}

    return json.dumps(figures(scored) | {"clips": {result.clip.name: figures([result]) for result in scored}}, indent=1)


def write_report(path: Path, title: str, scored: Sequence[ScoredClip]) -> None:
    """Write the page with the PR curves and the worst clips."""
    mean, clips = metrics.average([result.scores for result in scored]), []
    for place, (clip, scores, frame) in enumerate(sorted(scored, key=lambda result: _quality(result.scores))):
        picture = _draw_frame(clip, frame) if place < WORST_CLIPS and isinstance(clip, MaskClip) else None
        summary, curve = metrics.summarize([scores]), _pr_curve(scores)
        clips.append({"name": clip.name, "scores": summary, "curve": curve, "frame": frame, "picture": picture})
    overall = {"mean": metrics.summarize([mean]), "curve": _pr_curve(mean), "rank": _ranking_score(mean)}
    columns = [name for name in COLUMNS if name in mean]
    write_page(path, "eval.html", title=title, clips=clips, columns=columns, figure=_format_score, **overall)


def _quality(scores: Scores) -> float:
    """Return the value of the ranking score. Where that is not defined, the clip or frame is never the worst."""
    return scores[_ranking_score(scores)].max().nan_to_num(math.inf).item()


def _ranking_score(scores: Scores) -> str:
    """Return the name of the score that says which clip or frame is worst."""
    return next(name for name in ("J", "S", "boxF", "HOTA") if name in scores)


def _format_score(name: str, value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.{1 if name in ('BDE', 'IDSW') else 3}f}"


def _pr_curve(scores: Scores) -> str:
    return polyline(scores["recall"].tolist(), scores["precision"].tolist()) if "recall" in scores else ""


def _draw_frame(clip: MaskClip, frame: str) -> str:
    """Return a frame's prediction with the true outline, as a data URI."""
    saliency, mask, boxes, truth, _ = clip.read(frame)
    if saliency is None:
        saliency = (torch.zeros_like(truth) if mask is None else mask).to(torch.uint8) * 255
    image = cv2.cvtColor(saliency[0].numpy(), cv2.COLOR_GRAY2RGB)
    line = max(1, max(image.shape) // 200)
    contours, _ = cv2.findContours(truth[0].numpy().astype(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(image, contours, -1, TINT, line)
    if boxes is not None and boxes.any():
        left, top, right, bottom = boxes[0].clamp(-1, max(image.shape)).round().int().tolist()
        cv2.rectangle(image, (left, top), (right - 1, bottom - 1), BOX_COLOUR, line)
    return jpeg_data_uri(shrink(image, 400))
