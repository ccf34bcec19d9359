"""HOTA, IDF1 and MOTA, through TrackEval. Tracks are `(n, 6)` rows of `frame, id, x1, y1, x2, y2`."""

from importlib import import_module
from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from torchsal.errors import UnavailableError
from torchsal.metrics.protocol import Scores
from torchsal.ops import assign

MATCH_IOU = 0.5  # The overlap from which MOTChallenge takes two boxes for one object.


def _import_trackeval() -> ModuleType:
    try:
        return import_module("trackeval.metrics")
    except ImportError as error:  # A plain install of TrackEval would put a second OpenCV over ours.
        raise UnavailableError(
            "HOTA and IDF1 need TrackEval: run `pip install '.[mot]' && pip install --no-deps trackeval` "
            f"in torchsal's source folder ({error})"
        ) from error


def _check_tracks(name: str, tracks: Tensor) -> Tensor:
    if tracks.dim() != 2 or tracks.shape[1] != 6 or not tracks.isfinite().all():
        raise ValueError(f"expected {name} as finite (n, 6) rows of frame, id and a box, got {tuple(tracks.shape)}")
    return tracks.detach().cpu().double()


def _split_by_frame(tracks: Tensor, frames: Tensor) -> tuple[Tensor, ...]:
    """Return the rows in each of the rising `frames`, which hold them all."""
    places, order = torch.searchsorted(frames, tracks[:, 0].contiguous()).sort(stable=True)
    return tracks[order].split(places.bincount(minlength=len(frames)).tolist())


def _overlaps(first: Tensor, second: Tensor) -> Tensor:
    from torchvision.ops import box_iou  # It takes seconds to load.

    return box_iou(first[:, 2:], second[:, 2:]).nan_to_num()


def _drop_distractors(found: Tensor, truth: Tensor, distractors: Tensor) -> Tensor:
    """Return a frame's `found` rows but those whose best match is a distractor."""
    if not len(found) or not len(distractors):
        return found
    overlaps = _overlaps(found, torch.cat([truth, distractors]))
    overlaps = overlaps * (overlaps >= MATCH_IOU)
    partners = assign(-overlaps[None])[0].long()
    return found[(partners < len(truth)) | (overlaps.gather(1, partners.clamp(min=0)[:, None])[:, 0] == 0)]


def track_scores(found: Tensor, truth: Tensor, distractors: Tensor | None = None) -> Scores:
    """Return one clip's `HOTA`, its parts `DetA` and `AssA`, `IDF1`, `MOTA` and `IDSW`, the switches of id.

    A box that matches one of the `distractors` is neither right nor wrong. An id may be only once in a frame.

    Raises:
        UnavailableError: TrackEval is missing.
    """
    metrics, quiet = _import_trackeval(), {"PRINT_CONFIG": False}
    arguments = {"found": found, "truth": truth, "distractors": truth[:0] if distractors is None else distractors}
    tables = [_check_tracks(name, tracks) for name, tracks in arguments.items()]
    frames = torch.cat([frame for table in tables for frame in (table[:, 0], table.new_zeros(1))]).unique()
    found_rows, true_rows, distracting = (_split_by_frame(table, frames) for table in tables)
    kept = list(map(_drop_distractors, found_rows, true_rows, distracting))
    data: dict[str, Any] = {"num_timesteps": len(frames)}
    data["similarity_scores"] = [_overlaps(*pair).numpy() for pair in zip(true_rows, kept, strict=True)]
    for side, rows in (("gt", true_rows), ("tracker", kept)):
        distinct, ids = torch.cat(list(rows))[:, 1].unique(return_inverse=True)
        data[f"{side}_ids"] = [frame_ids.numpy() for frame_ids in ids.split(list(map(len, rows)))]
        data[f"num_{side}_ids"], data[f"num_{side}_dets"] = len(distinct), len(ids)
    scores: dict[str, Any] = {}
    for metric in (metrics.HOTA(), metrics.Identity(quiet), metrics.CLEAR(quiet)):
        scores |= metric.eval_sequence(data)
    names = "HOTA", "DetA", "AssA", "IDF1", "MOTA", "IDSW"
    return {name: torch.as_tensor(scores[name], dtype=torch.float64).mean() for name in names}
