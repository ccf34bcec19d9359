"""Prompting SAM 2 with points and a box from a rough map, and merging the masks that it offers."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...ops.grids import pixel_grid
from ...vision.sam2 import BOTTOM_RIGHT, INSIDE, SAM2, TOP_LEFT, Embedding, MaskCandidates
from .crops import unit_boxes


class ChosenMasks(NamedTuple):
    """One mask for each of `B` images.

    Attributes:
        logits: `(B, h, w)`.
        quality: `(B,)`, the IoU that SAM predicts.
        coverage: `(B,)`, the share of the rough map that the mask covers, or 0 if there is no rough map.
        is_whole: `(B,)` bool, whether the mask is a larger object of which the rough map marks only a part.
    """

    logits: Tensor
    quality: Tensor
    coverage: Tensor
    is_whole: Tensor


def overlaps(logits: Tensor, maps: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return the `(B, K)` coverage, precision and IoU of `(B, K, h, w)` masks, against `(B, h, w)` rough maps."""
    masks = (logits > 0).to(maps.dtype)
    shared, areas, map_areas = (masks * maps[:, None]).sum([2, 3]), masks.sum([2, 3]), maps.sum([1, 2])[:, None]
    return shared / (map_areas + 1e-6), shared / (areas + 1e-6), shared / (map_areas + areas - shared + 1e-6)


def blend_best(candidates: MaskCandidates, scores: Tensor, maps: Tensor, temperature: float) -> ChosenMasks:
    """Blend the candidates whose `(B, K)` `scores`, from 0 up, lie within about the share `temperature` of the best."""
    weights = ((scores + 1e-6).log() / temperature).softmax(1)
    logits, quality = (weights[..., None, None] * candidates.logits).sum(1), (weights * candidates.quality).sum(1)
    coverage = overlaps(logits[:, None], maps)[0][:, 0]
    return ChosenMasks(logits, quality, coverage, torch.zeros_like(quality, dtype=torch.bool))


def spread_points(maps: Tensor, count: int, spacing: float = 0.4) -> Tensor:
    """Return `(B, count, 2)` points in [0, 1], deep inside square `maps` and up to `spacing` apart, one to a part."""
    depth = F.avg_pool2d(F.avg_pool2d(maps, 7, 1, 3), 7, 1, 3).flatten(1) ** 3
    pixels = (pixel_grid(maps)[0].flatten(1).T + 0.5) / maps.shape[1]
    distances, points = torch.full_like(depth, spacing), []
    for _ in range(count):
        points.append(pixels[(depth * distances).argmax(1)])
        distances = torch.minimum(distances, (pixels - points[-1][:, None]).norm(dim=2))
    return torch.stack(points, 1)


class MapPrompter(nn.Module):
    """Prompts in several ways, and unites the best mask with the objects within the rough map, or a whole around it.

    SAM seldom takes smoke, spray or a shadow for an object, so those go. A rider and a bicycle are two, and both stay.
    """

    POINTS = 6  # The points of one prompt: enough for a rider and each part of a bicycle.
    SINGLE_POINTS = 3  # This many points are also prompts by themselves, which gives the whole object at each.
    QUALITY_POWER = 0.5  # A candidate's score is its IoU with the rough map, times its predicted IoU to this power.
    TEMPERATURE = 0.03  # Candidates within about this share of the best score are blended.
    PART_QUALITY = 0.5  # A part, which is united with the best mask, has a higher predicted IoU than this.
    PART_PRECISION = 0.85  # A part has more than this share of its area within the rough map.
    PART_STABILITY = 0.6  # A part has a higher stability score than this, or it would bring a haze of specks.
    WHOLE_QUALITY = 0.88  # A whole, of which the rough map marks only a part, has a higher predicted IoU than this.
    WHOLE_COVERAGE = 0.85  # A whole covers more than this share of the rough map.
    WHOLE_PRECISION = 0.65  # A whole has less than this share of its area within the rough map.
    GROUND_AREA = 0.7  # A mask that fills more than this share of its window is the ground, and no whole.

    def candidates(self, sam: SAM2, embedding: Embedding, maps: Tensor) -> MaskCandidates:
        """Return SAM's masks for all the prompts."""
        points, singles = spread_points(maps, self.POINTS), self.SINGLE_POINTS
        box = unit_boxes(maps, 0.5).view(-1, 2, 2)
        prompts = [
            (points, [INSIDE] * self.POINTS),
            (box, [TOP_LEFT, BOTTOM_RIGHT]),
            (torch.cat([box, points[:, :singles]], 1), [TOP_LEFT, BOTTOM_RIGHT] + [INSIDE] * singles),
        ]
        outputs = [sam.prompt(embedding, *prompt) for prompt in prompts]
        # Only prompts of one length can share a batch, since SAM would read any padding.
        repeated = Embedding(*(field.repeat_interleave(singles, 0) for field in embedding))
        alone = sam.prompt(repeated, points[:, :singles].reshape(-1, 1, 2), [INSIDE])
        outputs.append(MaskCandidates(*(field.unflatten(0, [-1, singles]).flatten(1, 2) for field in alone)))
        return MaskCandidates(*(torch.cat(field, 1) for field in zip(*outputs, strict=True)))

    def forward(self, sam: SAM2, embedding: Embedding, maps: Tensor, allow_wholes: bool = True) -> ChosenMasks:
        """Take `(B, h, w)` rough maps at the size of SAM's masks."""
        candidates = self.candidates(sam, embedding, maps)
        logits, quality, _ = candidates
        coverage, precision, iou = overlaps(logits, maps)
        best = blend_best(candidates, iou * quality**self.QUALITY_POWER, maps, self.TEMPERATURE)
        stability = (logits > 1).sum([2, 3]) / (logits > -1).sum([2, 3]).clamp_min(1)
        parts = (quality > self.PART_QUALITY) & (precision > self.PART_PRECISION) & (stability > self.PART_STABILITY)
        marked = overlaps(logits, (maps > 0.5).to(maps.dtype))[1]  # A faint map of all of an object is no part of it.
        wholes = (quality > self.WHOLE_QUALITY) & (coverage > self.WHOLE_COVERAGE) & (marked < self.WHOLE_PRECISION)
        wholes &= ((logits > 0).float().mean([2, 3]) < self.GROUND_AREA) & allow_wholes
        union = torch.maximum(best.logits, logits.masked_fill(~(parts | wholes)[..., None, None], -torch.inf).amax(1))
        return ChosenMasks(union, best.quality, overlaps(union[:, None], maps)[0][:, 0], wholes.any(1))
