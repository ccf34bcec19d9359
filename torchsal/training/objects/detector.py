"""Fitting the detector, on pairs of frames from one clip."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...objects.detector import CELL, Detector
from ...runtime.precision import has_fast_bfloat16
from ...vision.boxes import box_areas, box_ious
from ..optimiser import Muon, initialise_weights, learning_rate
from ..scenes.rng import Rng
from .examples import ExampleBatch
from .generator import NO_OBJECT, UNKNOWN

SAMPLED_SHARE = 0.14  # The greatest share of a frame's cells on which the loss is computed.
SIZE_EXPONENT = 0.55  # A cell's weight is divided by its object's area to this power, so that small objects count.
TEMPERATURE = 0.1  # Divides the cosines between objects in the contrastive loss.
REAL_ODDS = 1.6  # How much more often real footage is drawn than a composed clip.
FRAMES_PER_STEP = {"cpu": 8, "cuda": 64}  # A step's crops have about as many pixels as this many whole frames.
CHECKPOINT_STEPS = 500  # The steps between two checkpoints.


class CropPairs(NamedTuple):
    """The fields of `ExampleBatch` for `n` cropped frames. Each even one and the next are from one clip."""

    frames: Tensor
    saliency: Tensor
    flow: Tensor
    owners: Tensor
    boxes: Tensor


class CropSampler:
    """Draws pairs of crops from the labelled frames of `batches`, and augments them.

    Attributes:
        sources: each usable batch, which of its `(B, T)` frames have labels and a mask, and its boxes on the host.
        sizes: each source's height and width, in cells.
        odds: how often each source is drawn.
    """

    CROPS = ((24, 40), (40, 56), (60, 80), (60, 107))  # The heights and widths of crops, in cells.
    CROP_ODDS = (0.2, 0.4, 0.25, 0.15)  # How often each of the `CROPS` is drawn.
    BATCHES_PER_STEP = 16  # The most batches from which one step draws.

    def __init__(self, batches: Sequence[ExampleBatch], rng: Rng) -> None:
        self.rng, self.sources = rng, []
        for batch in batches:
            is_usable = (batch.owners != UNKNOWN).flatten(2).any(2) & (batch.saliency.flatten(2).amax(2) > 127)
            if is_usable.any():
                self.sources.append((batch, is_usable.numpy(force=True), batch.boxes.numpy(force=True)))
        self.sizes = np.array([batch.owners.shape[2:] for batch, _, _ in self.sources])
        odds = [(len(usable) * usable.size) ** 0.5 * REAL_ODDS**batch.is_real for batch, usable, _ in self.sources]
        self.odds = np.array(odds)

    def crop_pairs(self, source: int, count: int, size: tuple[int, int]) -> CropPairs:
        """Return `count` pairs of frames, mostly near in time, from the batch at index `source`.

        All get the same crop of `size` cells, around a random object of the first frame.
        """
        batch, is_usable, boxes = self.sources[source]
        generator, length = self.rng.generator, is_usable.shape[1]
        clips, first = np.divmod(generator.choice(np.flatnonzero(is_usable), count), length)
        gaps = np.abs(np.arange(length) - first[:, None])
        odds = is_usable[clips] * (1e-3 + (gaps > 0)) / (2 + gaps)
        second = (odds / generator.exponential(size=gaps.shape)).argmax(1)
        rows = np.stack([clips.repeat(2), np.column_stack([first, second]).flatten()])
        index = torch.from_numpy(rows).to(batch.frames.device, non_blocking=True).unbind()

        first_boxes, extent = boxes[clips[0], first[0]], np.array(size[::-1])
        random_object = ((first_boxes[:, 2] > 0) * generator.random(len(first_boxes))).argmax()
        centre = first_boxes[random_object].reshape(2, 2).mean(0)
        corner = centre - extent * generator.uniform(0.25, 0.75, 2)
        left, top = corner.clip(0, batch.owners.shape[:1:-1] - extent).astype(int).tolist()

        def crop(field: Tensor, scale: int = 1) -> Tensor:
            return field[..., scale * top : scale * (top + size[0]), scale * left : scale * (left + size[1])][index]

        xs, ys = batch.boxes[index].unflatten(2, [2, 2]).unbind(3)
        clipped = torch.stack([(xs - left).clamp_(0, size[1]), (ys - top).clamp_(0, size[0])], 3).flatten(2)
        frames, saliency = crop(batch.frames, CELL), crop(batch.saliency, CELL)
        return CropPairs(frames, saliency, crop(batch.flow), crop(batch.owners), clipped)

    def sample(self, frames: int) -> CropPairs:
        """Return augmented crops that have about as many pixels as this number of whole `frames`."""
        rng = self.rng
        fits = (self.sizes[:, None] >= self.CROPS).all(2).any(0)  # Which of the crops some source is large enough for.
        size = rng.pick(self.CROPS, (fits * np.array(self.CROP_ODDS)).tolist())
        odds = self.odds * (self.sizes >= size).all(1)
        pairs = frames * np.prod(self.CROPS[-1]) / np.prod(size) / 2  # The last of the crops is a whole frame.
        chosen = rng.generator.choice(len(odds), min(self.BATCHES_PER_STEP, round(pairs)), p=odds / odds.sum())
        parts = [self.crop_pairs(index, round(pairs / len(chosen)), size) for index in chosen]
        return self.augment(*map(torch.cat, zip(*parts, strict=True)))

    def augment(self, frames: Tensor, saliency: Tensor, flow: Tensor, owners: Tensor, boxes: Tensor) -> CropPairs:
        """Roll the colour channels, perhaps reverse time or mirror, and convert to the detector's types."""
        rng = self.rng
        frames, flow = frames.roll(rng.integer(3), 1), flow.float()
        if rng.chance(0.5):  # Backwards in time.
            flow = flow.roll(2, 1)
        if rng.chance(0.1):  # As the online tracker's flow, which has not seen the next frame.
            flow[:, :2] = -flow[:, 2:]
        if rng.chance(0.5):  # Mirrored.
            frames, saliency, flow, owners = (field.flip(-1) for field in (frames, saliency, flow, owners))
            flow[:, ::2] *= -1
            boxes[..., ::2] = owners.shape[2] - boxes[..., ::2].flip(2)
        return CropPairs(frames, saliency / 255, flow, owners, boxes * (box_areas(boxes) > 0)[..., None])


def _generalised_iou(first: Tensor, second: Tensor, iou: Tensor) -> Tensor:
    """Return the generalised IoU of `(..., 4)` boxes whose plain `iou` is known."""
    hull = box_areas(torch.cat([torch.minimum(first, second)[..., :2], torch.maximum(first, second)[..., 2:]], -1))
    union = (box_areas(first) + box_areas(second)) / (1 + iou)
    return iou - 1 + union / hull.clamp(min=1e-6)


def _swap_pairs(values: Tensor) -> Tensor:
    """Swap the two frames of each pair."""
    return values.unflatten(0, [-1, 2]).flip(1).flatten(0, 1)


def embedding_loss(embeddings: Tensor, members: Tensor, in_box: Tensor, weights: Tensor) -> Tensor:
    """Return a contrastive loss: each cell and each object must find the same object in the pair's other frame.

    Args:
        embeddings: `(n, N, E)` the embeddings of the sampled cells.
        members: `(n, N, K)` 1 for each cell's object, and 0 for the others.
        in_box: `(n, N, K)` the objects whose boxes hold each cell. They are its hard negatives.
        weights: `(n, N)` each cell's weight.
    """
    objects, is_present = F.normalize(members.mT @ embeddings, dim=2), members.sum(1) > 1
    keys, has_key = _swap_pairs(objects), _swap_pairs(is_present)
    logits = (embeddings @ keys.mT - 2 * (~in_box & (members == 0))).masked_fill(~has_key[:, None], -30)
    cell_losses = -(logits.log_softmax(2) * members * has_key[:, None]).sum(2)

    # The objects of three other pairs are negatives too.
    more_keys, count = torch.cat([keys.roll(2 * shift, 0) for shift in range(4)], 1), objects.shape[1]
    is_key = torch.cat([has_key.roll(2 * shift, 0) for shift in range(4)], 1)
    logits = (objects @ more_keys.mT / TEMPERATURE).masked_fill(~is_key[:, None], -30)
    object_losses = -logits.log_softmax(2)[..., :count].diagonal(0, 1, 2)
    in_both = is_present & has_key
    return 0.5 * (cell_losses * weights).sum() + 0.15 * (object_losses * in_both).sum() / in_both.sum().clamp(min=1)


def detector_losses(detector: Detector, pairs: CropPairs) -> Tensor:
    """Return the `(3,)` losses of the boxes, of their predicted IoU and of the embeddings."""
    boxes = pairs.boxes
    if boxes.is_cpu:  # Drop the padding. A GPU would lose more by waiting for the count.
        boxes = boxes[:, : int(max(pairs.owners.max(), *(boxes[..., 2].any(0).nonzero() + 1), 1))]
    with torch.autocast(boxes.device.type, torch.bfloat16, has_fast_bfloat16(boxes.device.type)):
        votes = detector(pairs.frames, pairs.saliency, pairs.flow)

    # Sample cells at random, the labelled ones first.
    owners = pairs.owners.masked_fill(~votes.is_foreground, UNKNOWN).flatten(1).long()
    priorities = torch.rand(owners.shape, device=boxes.device) + (owners != UNKNOWN)
    cells = priorities.topk(round(SAMPLED_SHARE * owners.shape[1]), sorted=False)[1]
    fields = *votes.boxes, torch.cat(votes.quality, 1), votes.embeddings
    regressed, blob_boxes, quality, embeddings = (field.take_along_dim(cells[:, None], 2).mT for field in fields)
    owners, centres = owners.gather(1, cells), votes.centres[0, :2].T[cells][:, :, None]
    in_box = ((centres > boxes[:, None, :, :2] - 1) & (centres < boxes[:, None, :, 2:] + 1)).all(3)

    targets = boxes.take_along_dim((owners - 1).clamp(min=0)[..., None], 1)
    owners = owners.masked_fill((owners > 0) & (targets[..., 2] == 0), NO_OBJECT)  # A shadow of something outside.
    members = (owners[..., None] == torch.arange(boxes.shape[1] + 1, device=owners.device)).float()
    weights = (members @ members.sum(1).clamp(min=3).pow(-SIZE_EXPONENT)[..., None])[..., 0]
    weights = weights / weights.sum().clamp(min=1e-6)
    is_object = owners > 0
    iou = box_ious(regressed, targets) * is_object
    box_loss = ((1 - _generalised_iou(regressed, targets, iou)) * weights * is_object).sum()
    true_quality = torch.stack([iou.detach(), box_ious(blob_boxes, targets) * is_object], 2)
    quality_loss = F.binary_cross_entropy_with_logits(quality, true_quality, weights[..., None], reduction="sum")
    return torch.stack([3 * box_loss, quality_loss, embedding_loss(embeddings, members[..., 1:], in_box, weights)])


def fit_detector(
    start: Detector, batches: Sequence[ExampleBatch], steps: int, rate: float, checkpoint: Path
) -> Detector:
    """Fit a copy of `start` at this learning `rate`, and print the losses. Resumes from `checkpoint` if it exists."""
    device, epochs = batches[0].frames.device, max(steps // CHECKPOINT_STEPS, 1)
    epochs_done, state = 0, start.state_dict()
    if checkpoint.exists():
        epochs_done, state = torch.load(checkpoint, device, weights_only=True)
    detector = Detector().to(device)
    detector.load_state_dict(state)
    initialise_weights(detector, torch.Generator().manual_seed(0))
    epoch_steps = max(steps // epochs, 1)
    optimiser, sampler = Muon(detector), CropSampler(batches, Rng(len(batches), epochs_done))
    for epoch in range(epochs_done, epochs):
        torch.manual_seed(epoch)
        history = []
        for step in range(epoch * epoch_steps, (epoch + 1) * epoch_steps):
            losses = detector_losses(detector, sampler.sample(FRAMES_PER_STEP[device.type]))
            optimiser.descend(losses.sum(), learning_rate(rate, step, epochs * epoch_steps), max_norm=3.0)
            history.append(losses.detach())
        torch.save((epoch + 1, detector.state_dict()), checkpoint.with_suffix(".partial"))
        checkpoint.with_suffix(".partial").replace(checkpoint)
        boxes, quality, embeddings = torch.stack(history).mean(0).tolist()
        report = f"boxes {boxes:.3f}, quality {quality:.3f}, embeddings {embeddings:.3f}"
        print(f"{checkpoint.stem}, {epoch + 1} of {epochs}: {report}", flush=True)
    detector.zero_grad()
    return detector.requires_grad_(False)
