"""How well ids follow the objects: by their pixels, and through TrackEval by their boxes."""

from importlib import import_module
from typing import Any

import torch
from torch import Tensor

from torchsal.errors import UnavailableError
from torchsal.metrics.protocol import Scores
from torchsal.ops import assign

MATCH_IOU = 0.5  # The overlap from which MOTChallenge takes two boxes for one object.


def id_pairs(ids: Tensor, truth: Tensor) -> Tensor:
    """Return `(n, 3)`: each true id and predicted id that share pixels, and how many. A true id below 0 is left out."""
    base = int(ids.max()) + 1
    pairs, counts = (truth.long() * base + ids)[truth >= 0].unique(return_counts=True)
    return torch.stack([pairs // base, pairs % base, counts], 1)


def identity_scores(pairs: Tensor, least: float = 0.1) -> dict[str, Tensor]:
    """Score the `id_pairs` of a clip, or those of its frames one after another. Both scores are NaN with no object.

    `idJ` is the true objects' mean overlap over the whole clip, each paired with one id for all of it. `extraIds`
    counts the unpaired ids with over the share `least` of the smallest true object's pixels.
    """
    pairs = torch.cat([pairs.new_zeros(1, 3), pairs])  # So that both sides have a background.
    (true_ids, rows), (predicted_ids, columns) = (pairs[:, side].unique(return_inverse=True) for side in (0, 1))
    shared = pairs.new_zeros(len(true_ids), len(predicted_ids)).index_put_((rows, columns), pairs[:, 2], True).double()
    true_areas, predicted_areas, shared = shared.sum(1)[1:], shared.sum(0)[1:], shared[1:, 1:]
    if not len(true_areas):
        return dict.fromkeys(("idJ", "extraIds"), shared.new_tensor(torch.nan))
    overlaps = shared / (true_areas[:, None] + predicted_areas - shared)
    paired = assign(-overlaps[None])[0, :, None] == torch.arange(len(predicted_areas), device=pairs.device)
    extra = ~paired.any(0) & (predicted_areas > least * true_areas.min())
    return {"idJ": (overlaps * paired).sum() / len(true_areas), "extraIds": extra.sum().double()}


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

    Each row is `frame, id, x1, y1, x2, y2`, and an id may be only once in a frame. A box that matches one of the
    `distractors` is neither right nor wrong.

    Raises:
        UnavailableError: TrackEval is missing.
    """
    try:
        metrics, quiet = import_module("trackeval.metrics"), {"PRINT_CONFIG": False}
    except ImportError as error:  # A plain install of TrackEval would put a second OpenCV over ours.
        raise UnavailableError(
            "HOTA and IDF1 need TrackEval: run `pip install '.[mot]' && pip install --no-deps trackeval` "
            f"in torchsal's source folder ({error})"
        ) from error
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
