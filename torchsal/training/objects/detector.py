"""Fitting the detector, on pairs of frames from one clip."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...fusion.fitting import FitSchedule, has_fast_bfloat16, randomise
from ...fusion.optimiser import Muon
from ...objects.detector import CELL, Detector
from ...vision.boxes import box_areas, box_overlaps
from ..scenes.rng import Rng
from .examples import Examples
from .filming import NOTHING, UNKNOWN

SAMPLES = 0.14  # The greatest share of a frame's cells that are scored.
SIZE_BIAS = 0.55  # A cell's weight is its object's number of cells to minus this power, so that small ones count.
TEMPERATURE = 0.1  # Of the cosines between objects.
REAL_ODDS = 1.6  # How often a retake of real footage is drawn, against a composed clip.


class FramePairs(NamedTuple):
    """Fields of `Examples` for some frames. Each even one and the next are from one clip."""

    frames: Tensor
    saliency: Tensor
    flow: Tensor
    owners: Tensor
    boxes: Tensor


class _Source(NamedTuple):
    """A `batch`, with which of its `(B, T)` frames are `useful`, and its `boxes`, both on the host."""

    batch: Examples
    useful: np.ndarray
    boxes: np.ndarray


class PairSampler:
    """Draws crops of labelled frames from `examples`, and varies them."""

    CROPS = ((24, 40), (40, 56), (60, 80), (60, 107))  # Heights and widths, in cells.
    CROP_ODDS = (0.2, 0.4, 0.25, 0.15)

    def __init__(self, examples: Sequence[Examples], rng: Rng) -> None:
        self.rng, self.sources = rng, []
        for batch in examples:
            useful = (batch.owners != UNKNOWN).flatten(2).any(2) & (batch.saliency.flatten(2).amax(2) > 127)
            if useful.any():
                self.sources.append(_Source(batch, useful.numpy(force=True), batch.boxes.numpy(force=True)))
        self.sizes = np.array([source.batch.owners.shape[2:] for source in self.sources])
        self.odds = np.array(
            [(len(useful) * useful.size) ** 0.5 * REAL_ODDS**batch.is_real for batch, useful, _ in self.sources]
        )

    def rows(self, source: _Source, count: int, crop: tuple[int, int]) -> list[Tensor]:
        """Return the fields of `count` pairs, whose frames are mostly near each other, cropped around some object."""
        (batch, useful, boxes), generator, length = source, self.rng.generator, source.useful.shape[1]
        clips, first = np.divmod(generator.choice(np.flatnonzero(useful), count), length)
        gaps = np.abs(np.arange(length) - first[:, None])
        second = (useful[clips] * (1e-3 + (gaps > 0)) / (2 + gaps) / generator.exponential(size=gaps.shape)).argmax(1)
        rows = np.stack([clips.repeat(2), np.column_stack([first, second]).flatten()])
        index = torch.from_numpy(rows).to(batch.frames.device, non_blocking=True).unbind()

        shown, size = boxes[clips[0], first[0]], np.array(crop[::-1])
        middle = shown[((shown[:, 2] > 0) * generator.random(len(shown))).argmax()].reshape(2, 2).mean(0)
        corner = middle - size * generator.uniform(0.25, 0.75, 2)
        left, top = corner.clip(0, batch.owners.shape[:1:-1] - size).astype(int).tolist()

        def cropped(field: Tensor, scale: int) -> Tensor:
            window = field[..., scale * top : scale * (top + crop[0]), scale * left : scale * (left + crop[1])]
            return window[index]

        xs, ys = batch.boxes[index].unflatten(2, [2, 2]).unbind(3)
        within = torch.stack([(xs - left).clamp_(0, crop[1]), (ys - top).clamp_(0, crop[0])], 3).flatten(2)
        return [*map(cropped, (batch.frames, batch.saliency, batch.flow, batch.owners), (CELL, CELL, 1, 1)), within]

    def draw(self, frames: int, groups: int = 16) -> FramePairs:
        """Return crops that have about as many pixels as so many whole `frames`."""
        rng, fits = self.rng, (self.sizes[:, None] >= self.CROPS).all(2).any(0)
        crop = rng.pick(self.CROPS, (fits * np.array(self.CROP_ODDS)).tolist())
        odds, pairs = self.odds * (self.sizes >= crop).all(1), frames * np.prod(self.CROPS[-1]) / np.prod(crop) / 2
        chosen = rng.generator.choice(len(odds), min(groups, round(pairs)), p=odds / odds.sum())
        parts = [self.rows(self.sources[index], round(pairs / len(chosen)), crop) for index in chosen]
        return self.varied(*map(torch.cat, zip(*parts, strict=True)))

    def varied(self, frames: Tensor, saliency: Tensor, flow: Tensor, owners: Tensor, boxes: Tensor) -> FramePairs:
        rng = self.rng
        frames, flow = frames.roll(rng.below(3), 1), flow.float()
        if rng.chance(0.5):  # Backwards in time.
            flow = flow.roll(2, 1)
        if rng.chance(0.1):  # As a tracker's, which has not seen the next frame.
            flow[:, :2] = -flow[:, 2:]
        if rng.chance(0.5):  # Mirrored.
            frames, saliency, flow, owners = (field.flip(-1) for field in (frames, saliency, flow, owners))
            flow[:, ::2] *= -1
            boxes[..., ::2] = owners.shape[2] - boxes[..., ::2].flip(2)
        return FramePairs(frames, saliency / 255, flow, owners, boxes * (box_areas(boxes) > 0)[..., None])


def _generalised(voted: Tensor, boxes: Tensor, overlaps: Tensor) -> Tensor:
    """Return the generalised IoU of boxes that have these `overlaps`."""
    hull = box_areas(torch.cat([torch.minimum(voted, boxes)[..., :2], torch.maximum(voted, boxes)[..., 2:]], -1))
    union = (box_areas(voted) + box_areas(boxes)) / (1 + overlaps)
    return overlaps - 1 + union / hull.clamp(min=1e-6)


def _partners(values: Tensor) -> Tensor:
    """Swap the two frames of each pair."""
    return values.unflatten(0, [-1, 2]).flip(1).flatten(0, 1)


def embedding_loss(embeddings: Tensor, members: Tensor, holds: Tensor, weights: Tensor) -> Tensor:
    """Ask each cell, and each object, to pick its own among the objects of the other frame.

    Args:
        embeddings: `(n, N, E)` of the cells.
        members: `(n, N, K)`, 1 for each cell's object.
        holds: `(n, N, K)`, the objects whose boxes hold each cell. They are its main rivals.
        weights: `(n, N)`.
    """
    objects, is_there = F.normalize(members.mT @ embeddings, dim=2), members.sum(1) > 1
    others, are_there = _partners(objects), _partners(is_there)
    logits = (embeddings @ others.mT - 2 * (~holds & (members == 0))).masked_fill(~are_there[:, None], -30)
    of_cells = -(logits.log_softmax(2) * members * are_there[:, None]).sum(2)

    # Strangers from a few other clips are rivals too.
    rivals, count = torch.cat([others.roll(2 * shift, 0) for shift in range(4)], 1), objects.shape[1]
    are_rivals = torch.cat([are_there.roll(2 * shift, 0) for shift in range(4)], 1)
    logits = (objects @ rivals.mT / TEMPERATURE).masked_fill(~are_rivals[:, None], -30)
    of_objects, counted = -logits.log_softmax(2)[..., :count].diagonal(0, 1, 2), is_there & are_there
    return 0.5 * (of_cells * weights).sum() + 0.15 * (of_objects * counted).sum() / counted.sum().clamp(min=1)


def losses(detector: Detector, pairs: FramePairs) -> Tensor:
    """Return the losses of the boxes, of their expected quality and of the embeddings."""
    boxes = pairs.boxes
    if boxes.is_cpu:  # A GPU would lose more by waiting for the count than by the padding.
        boxes = boxes[:, : int(max(pairs.owners.max(), *(boxes[..., 2].any(0).nonzero() + 1), 1))]
    with torch.autocast(boxes.device.type, torch.bfloat16, has_fast_bfloat16(boxes.device.type)):
        votes = detector(pairs.frames, pairs.saliency, pairs.flow)
    owners = pairs.owners.masked_fill(~votes.is_marked, UNKNOWN).flatten(1).long()
    luck = torch.rand(owners.shape, device=boxes.device) + (owners != UNKNOWN)
    cells = luck.topk(round(SAMPLES * owners.shape[1]), sorted=False)[1]
    fields = *votes.boxes, torch.cat(votes.quality, 1), votes.embeddings
    voted, of_blobs, quality, embeddings = (field.take_along_dim(cells[:, None], 2).mT for field in fields)
    centres = votes.centres[0, :2].T[cells]
    owners, places = owners.gather(1, cells), centres[:, :, None]
    holds = ((places > boxes[:, None, :, :2] - 1) & (places < boxes[:, None, :, 2:] + 1)).all(3)

    own = boxes.take_along_dim((owners - 1).clamp(min=0)[..., None], 1)
    owners = owners.masked_fill((owners > 0) & (own[..., 2] == 0), NOTHING)  # A shadow of something outside.
    members = (owners[..., None] == torch.arange(boxes.shape[1] + 1, device=owners.device)).float()
    weights = (members @ members.sum(1).clamp(min=3).pow(-SIZE_BIAS)[..., None])[..., 0]
    weights, is_object = weights / weights.sum().clamp(min=1e-6), owners > 0
    overlaps = box_overlaps(voted, own) * is_object
    of_boxes = ((1 - _generalised(voted, own, overlaps)) * weights * is_object).sum()
    reached = torch.stack([overlaps.detach(), box_overlaps(of_blobs, own) * is_object], 2)
    of_quality = F.binary_cross_entropy_with_logits(quality, reached, weights[..., None], reduction="sum")
    return torch.stack([3 * of_boxes, of_quality, embedding_loss(embeddings, members[..., 1:], holds, weights)])


def fit_detector(
    detector: Detector, examples: Sequence[Examples], schedule: FitSchedule, done: int
) -> Iterator[Tensor]:
    """Fit `detector` in place. Yields the mean `losses` of each of the schedule's batches after those `done`."""
    randomise(detector, torch.Generator().manual_seed(0))
    optimiser, sampler = Muon(detector.requires_grad_()), PairSampler(examples, Rng(len(examples), done))
    for batch in range(done, schedule.batches):
        torch.manual_seed(batch)
        history = []
        for step in range(schedule.steps):
            detector.zero_grad()
            parts = losses(detector, sampler.draw(schedule.frames))
            parts.sum().backward()
            nn.utils.clip_grad_norm_(detector.parameters(), 3.0)
            optimiser.step(schedule.rate_at(batch * schedule.steps + step))
            history.append(parts.detach())
        yield torch.stack(history).mean(0)
    detector.zero_grad()
    detector.requires_grad_(False)
