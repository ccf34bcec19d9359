"""The steps of a fit of the fusion, which `make weights` and `torchsal fit` share.

Measuring a clip costs far more than a step on one of its frames. So the model runs once on each batch of clips, the
network's inputs for some frames go into a replay buffer, and the steps sample from that. The second round's planes
come from the first round as it was then, so both rounds learn together.
"""

import os
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from typing import Any, NamedTuple

import cv2
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ..fusion.planes import PlaneEncoder
from ..fusion.rounds import Fusion
from ..longterm.analysis import Analysis
from ..longterm.model import LongTermSaliency
from ..longterm.overrides import Overrides
from ..longterm.window_state import next_window_state
from ..runtime.chunks import Chunk
from ..runtime.precision import has_fast_bfloat16
from .losses import decode_masks, mask_loss, soft_iou, stray_loss
from .model_labels import with_other_movers_unlabelled
from .optimiser import Muon

Samples = dict[str, Tensor]
"""The `masks` of some frames and both rounds' inputs, whose names start with `first.` and `second.`."""
PLANE_LEVELS = 127 / PlaneEncoder.LARGEST  # Planes are kept as int8, with this many levels to their unit.


class LabelledBatch(NamedTuple):
    """`B` clips of `T` frames.

    Attributes:
        frames: `(B, T, H, W, 3)` uint8.
        masks: `(B, T, H, W)` uint8.
        is_partial: `(B,)`, whether things may move in a clip that its masks leave out.
        windows: the start and the stop of each run of frames that is analysed together. Each passes its state on to
            the next, as in a stream. The last looks ahead to any frames after it.
    """

    frames: Tensor
    masks: Tensor
    is_partial: Tensor
    windows: list[tuple[int, int]]


class ReplayBuffer:
    """Keeps the samples of the latest batches, up to `capacity` bytes."""

    MAX_BATCHES = 24  # The frames of a step come from at most this many batches.

    def __init__(self, capacity: float, generator: torch.Generator) -> None:
        self.capacity, self.generator = capacity, generator
        self.batches: list[Samples] = []

    def nbytes(self) -> int:
        return sum(values.nbytes for batch in self.batches for values in batch.values())

    def add(self, samples: Samples) -> None:
        self.batches.append(samples)
        while len(self.batches) > 1 and self.nbytes() > self.capacity:
            del self.batches[0]

    def sample(self, count: int) -> Samples:
        """Return about `count` random frames, all of one size."""
        order = [self.batches[index] for index in torch.randperm(len(self.batches), generator=self.generator).tolist()]
        same_size = [batch for batch in order if batch["masks"].shape[1:] == order[0]["masks"].shape[1:]]
        sources = (same_size * self.MAX_BATCHES)[: min(self.MAX_BATCHES, count)]
        length, runs = count // len(sources), []
        for batch in sources:  # A batch's frames are in random order, so any run of them is a random sample.
            start = int(torch.randint(max(len(batch["masks"]) - length, 0) + 1, [], generator=self.generator))
            runs.append((batch, slice(start, start + length)))
        return {name: torch.cat([batch[name][run] for batch, run in runs]) for name in order[0]}


def analyse_windows(model: LongTermSaliency, batch: LabelledBatch) -> Iterator[tuple[Analysis, Tensor]]:
    """Yield the analysis of each window of a batch, and its masks."""
    clips, state = batch.frames.to(model.precision.device).permute(0, 1, 4, 2, 3).contiguous(), None
    next_starts = [start for start, _ in batch.windows[1:]]
    for (start, stop), next_start in zip_longest(batch.windows, next_starts):
        ahead = clips[:, stop:] if next_start is None and stop < clips.shape[1] else None
        with model.running():
            footage = model.prepare(clips[:, start:stop])
            analysis = model.analyse_frames(footage, Overrides(None, None, None), state, ahead, False)
            if next_start is not None:
                state = next_window_state(analysis, analysis.maps[:, next_start - start :])
        yield analysis, batch.masks[:, start:stop].to(clips.device)


def choose_frames(maps: Tensor, masks: Tensor, count: int, generator: torch.Generator) -> Tensor:
    """Return the indices of up to `count` of `n` frames that have labels. Those with poor `maps` are likelier."""
    truth, known = decode_masks(masks)
    odds = ((1.15 - soft_iou((maps > 0.5) * known, truth, 1.0)) * known.flatten(1).any(1)).cpu()
    count = min(count, int(odds.count_nonzero()))
    return torch.multinomial(odds, count, generator=generator) if count else torch.zeros(0, dtype=torch.long)


def network_inputs(fusion: Fusion, rows: dict[str, Tensor]) -> Samples:
    """Return both rounds' inputs for some `rows` of the planes, in few bytes."""
    sizes = [rows["place"].shape[2], *((side + 1) // 2 for side in rows["superpixels"].shape[1:])]
    samples = {}
    for prefix, stage in (("first.", fusion.first), ("second.", fusion.second)):
        for name, values in stage.inputs(Chunk(rows, {}, sizes)).items():
            if name in ("planes", "fine"):
                values = (values.nan_to_num() * PLANE_LEVELS).round().to(torch.int8)
            name = name if name in ("features", "superpixels") else prefix + name  # Both rounds share these.
            samples[name] = values.nan_to_num().bfloat16() if values.is_floating_point() else values
    return samples


@torch.no_grad()
def measure_samples(model: LongTermSaliency, batch: LabelledBatch, count: int, generator: torch.Generator) -> Samples:
    """Run the model on a batch, and return about `count` of its labelled frames, in random order. It may have none."""
    assert model.fusion is not None
    parts = []
    for analysis, masks in analyse_windows(model, batch):
        indices = choose_frames(
            analysis.maps.flatten(0, 1), masks.flatten(0, 1), -(-count // len(batch.windows)), generator
        )
        if len(indices) == 0:
            continue
        chosen = (indices // masks.shape[1], indices % masks.shape[1])
        rows, masks = {name: values[chosen] for name, values in analysis.planes.items()}, masks[chosen]
        for row in batch.is_partial[chosen[0]].nonzero()[:, 0].tolist():
            mask = with_other_movers_unlabelled(masks[row].numpy(force=True), rows["speed"][row, 0].numpy(force=True))
            masks[row] = torch.from_numpy(mask)
        parts.append(network_inputs(model.fusion, rows) | {"masks": masks})
    if not parts:
        return {}
    order = torch.randperm(sum(len(part["masks"]) for part in parts), generator=generator)
    return {name: torch.cat([part[name] for part in parts])[order] for name in parts[0]}


def decode_inputs(values: Tensor, dtype: torch.dtype) -> Tensor:
    """Undo the packing of `network_inputs`."""
    if values.dtype == torch.int8:
        return values.to(dtype).div_(PLANE_LEVELS)
    return values.to(dtype) if values.is_floating_point() else values


def fusion_loss(fusion: Fusion, samples: Samples) -> Tensor:
    """Return the loss of both rounds' masks, and of the second round's estimate of its own IoU."""
    device = samples["masks"].device.type
    autocast = has_fast_bfloat16(device)
    samples = {
        name: decode_inputs(values, torch.bfloat16 if autocast else torch.float32) for name, values in samples.items()
    }
    first, second = (
        {name.removeprefix(prefix): values for name, values in samples.items()} for prefix in ("first.", "second.")
    )
    with torch.autocast(device, torch.bfloat16, autocast):
        coarse, state = fusion.first.decide(first)
        logits, maps = fusion.second.decide(second, state)
    logits, coarse = logits.float(), coarse[:, 0].float()
    truth, known = decode_masks(samples["masks"])
    height, width = coarse.shape[1:]
    coarse_truth, coarse_known = (F.adaptive_avg_pool2d(full, (height, width)) for full in (truth, known))
    loss = mask_loss(logits, truth, known, 4.0) + 0.5 * mask_loss(coarse, coarse_truth, coarse_known, 0.5)

    probabilities = logits.detach().sigmoid()
    rating, area = fusion.second.rate(probabilities, maps.detach().float())
    iou = soft_iou((probabilities > 0.5) * known, truth, 1e-3)
    rating_loss = F.binary_cross_entropy_with_logits(rating, iou, area.clamp(max=1))
    return loss + 2.5 * stray_loss(logits, truth, known) + 0.1 * rating_loss


def drop_features(samples: Samples, generator: torch.Generator) -> Samples:
    """Drop a fifth of a backbone's channels, so that no few of them decide.

    At times all are dropped, as they are when a caller passes features of another width.
    """
    if "features" not in samples:
        return samples
    if torch.rand([], generator=generator) < 0.05:
        return {name: values for name, values in samples.items() if name != "features"}
    count, _, channels = samples["features"].shape
    kept = torch.rand(count, 1, channels, generator=generator) > 0.2
    return samples | {"features": samples["features"] * kept.to(samples["features"].device, non_blocking=True)}


def load_batches(dataset: Dataset[Any], numbers: Iterable[int], on_gpu: bool) -> Iterator[Any]:
    """Yield the batches with these `numbers`. For a GPU, worker processes make them."""
    workers = max((os.cpu_count() or 1) - 2, 1) if on_gpu else 0
    threads = cv2.getNumThreads()
    cv2.setNumThreads(1)  # A forked worker would wait forever for OpenCV's threads, which it does not inherit.
    try:
        yield from DataLoader(
            dataset, None, sampler=numbers, num_workers=workers, pin_memory=on_gpu, generator=torch.Generator()
        )
    finally:
        cv2.setNumThreads(threads)


def take_steps(fusion: Fusion, optimiser: Muon, buffer: ReplayBuffer, frames: int, rates: Iterable[float]) -> Tensor:
    """Take a step on this many `frames` of the `buffer` at each of the learning `rates`, and return the mean loss."""
    losses = []
    for rate in rates:
        loss = fusion_loss(fusion, drop_features(buffer.sample(frames), buffer.generator))
        optimiser.descend(loss, rate, max_norm=3.0)
        losses.append(loss.detach())
    return torch.stack(losses).mean()
