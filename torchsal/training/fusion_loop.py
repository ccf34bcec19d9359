"""The training loop of the fusion, which both `make weights` and `torchsal fit` run.

Measuring a clip costs far more than a step on one of its frames. So the model runs once on each batch of clips, the
network's inputs for some frames go into a replay buffer, and the steps sample from that. The second round's planes
come from the first round as it was then, so both rounds learn together.
"""

import os
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ..fusion.rounds import Fusion
from ..longterm.model import LongTermSaliency
from ..longterm.overrides import Overrides
from ..runtime.chunks import Chunk
from ..runtime.precision import has_fast_bfloat16
from .labelled import UNLABELLED
from .losses import decode_masks, mask_loss, soft_iou, stray_loss
from .optimiser import Muon, initialise_weights, learning_rate

Samples = dict[str, Tensor]
"""The `masks` of some frames and both rounds' inputs, whose names start with `first.` and `second.`."""


class FitSchedule(NamedTuple):
    """How long a fit takes, and how fast it learns.

    Attributes:
        batches: the number of batches of clips.
        steps: the number of optimiser steps after each batch.
        frames: the number of frames in a step.
        buffered_frames: the most labelled frames of a batch that go into the replay buffer.
        buffer_bytes: the size of the replay buffer.
        rate: the highest learning rate.
    """

    batches: int
    steps: int
    frames: int
    buffered_frames: int
    buffer_bytes: float
    rate: float


class LabelledBatch(NamedTuple):
    """`(B, T + E, H, W, 3)` uint8 `frames`, and `(B, T, H, W)` uint8 `masks`. The last `E` lie beyond the window."""

    frames: Tensor
    masks: Tensor


def stack_clips(clips: list[tuple[np.ndarray, np.ndarray]], window: int) -> LabelledBatch:
    """Return a batch of clips, each its frames and masks. The first `window` frames keep their masks."""
    frames, masks = (torch.from_numpy(np.stack(field)) for field in zip(*clips, strict=True))
    return LabelledBatch(frames, masks[:, :window])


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


@torch.no_grad()
def measure_samples(model: LongTermSaliency, batch: LabelledBatch, indices: Tensor) -> Samples:
    """Run the model on a batch, and return the frames at `indices`, among all `B * T`, in half precision."""
    assert model.fusion is not None
    frames, masks, indices = (values.to(model.precision.device, non_blocking=True) for values in (*batch, indices))
    length = masks.shape[1]
    clips, later = frames.permute(0, 1, 4, 2, 3).contiguous().tensor_split([length], 1)
    with model.running():
        ahead = later if later.numel() else None
        planes = model.analyse_clips(clips, Overrides(None, None, None), ahead, False).planes
    chosen = (indices // length, indices % length)
    rows = {name: values[chosen] for name, values in planes.items()}
    sizes = [rows["place"].shape[2], *((side + 1) // 2 for side in rows["superpixels"].shape[1:])]
    samples = {"masks": masks[chosen]}
    for prefix, stage in (("first.", model.fusion.first), ("second.", model.fusion.second)):
        for name, values in stage.inputs(Chunk(rows, {}, sizes)).items():
            name = name if name in ("features", "superpixels") else prefix + name  # Both rounds share these.
            samples[name] = values.nan_to_num().bfloat16() if values.is_floating_point() else values
    return samples


def fusion_loss(fusion: Fusion, samples: Samples) -> Tensor:
    """Return the loss of both rounds' masks, and of the second round's estimate of its own IoU."""
    device = samples["masks"].device.type
    autocast = has_fast_bfloat16(device)
    if not autocast:
        samples = {name: values.float() if values.is_floating_point() else values for name, values in samples.items()}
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
    return loss + stray_loss(logits, truth, known) + 0.1 * rating_loss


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


def fit_fusion(
    model: LongTermSaliency, dataset: Dataset[LabelledBatch], schedule: FitSchedule, seed: int = 0
) -> Iterator[Tensor]:
    """Fit the model's fusion in place, on its device, and yield the loss after each batch.

    `seed` decides the weights of layers that are still zero, and the order of frames.
    """
    assert model.fusion is not None
    fusion, generator = model.fusion, torch.Generator().manual_seed(seed)
    initialise_weights(fusion, generator)
    optimiser, buffer = Muon(fusion), ReplayBuffer(schedule.buffer_bytes, generator)
    for number, batch in enumerate(load_batches(dataset, range(schedule.batches), model.precision.is_cuda)):
        labelled = (batch.masks.flatten(0, 1)[:, ::8, ::8].flatten(1).amin(1) != UNLABELLED).nonzero()[:, 0]
        indices = labelled[torch.randperm(len(labelled), generator=generator)[: schedule.buffered_frames]]
        if len(indices):
            buffer.add(measure_samples(model, batch, indices))
        loss = torch.zeros([])
        for step in range(schedule.steps if buffer.batches else 0):
            loss = fusion_loss(fusion, drop_features(buffer.sample(schedule.frames), generator))
            rate = learning_rate(schedule.rate, number * schedule.steps + step, schedule.batches * schedule.steps)
            optimiser.descend(loss, rate, max_norm=3.0)
        yield loss.detach()
    fusion.requires_grad_(False).zero_grad()
