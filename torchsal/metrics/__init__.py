"""Scores for saliency maps, masks, boxes and tracks, as torch functions on any device.

>>> clips = [score_clip(out.saliency, out.mask, out.boxes, truth)]  # doctest: +SKIP
>>> summarize(clips)["maxF"]  # doctest: +SKIP
"""

from torchsal.metrics.boxes import boundary_displacement, box_overlap
from torchsal.metrics.maps import MapScores, delta_fb, map_scores
from torchsal.metrics.masks import boundary_f, jaccard, mask_overlap
from torchsal.metrics.overlap import Overlap
from torchsal.metrics.protocol import Scores, average, score_clip, score_frames, scored_range, summarize
from torchsal.metrics.tracks import id_pairs, identity_scores, track_scores

__all__ = [
    "MapScores",
    "Overlap",
    "Scores",
    "average",
    "boundary_displacement",
    "boundary_f",
    "box_overlap",
    "delta_fb",
    "id_pairs",
    "identity_scores",
    "jaccard",
    "map_scores",
    "mask_overlap",
    "score_clip",
    "score_frames",
    "scored_range",
    "summarize",
    "track_scores",
]
