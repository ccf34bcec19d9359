"""Fitting the shipped weights further, on a user's labelled frames."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from ..longterm.model import LongTermSaliency
from ..vision.frames import even_working_size
from .fusion_loop import LabelledBatch, ReplayBuffer, load_batches, measure_samples, take_steps
from .labelled import LabelledClip
from .optimiser import Muon, initialise_weights, learning_rate
from .scenes.arrays import encode_mask, to_bytes
from .scenes.augmentation import AugmentedClip
from .scenes.rng import Rng

HOLD_OUT_EVERY = 4  # One labelled frame in this many is held out.
FRAMES = 8  # The frames of a step, and those of a batch that go into the replay buffer.
BUFFER_BYTES = 5e8  # The size of that buffer.


class AugmentedBatches(Dataset[LabelledBatch]):
    """Mild augmentations of `clips`, one to a batch, at the working size of a model with this `short_side`."""

    LENGTH = 32  # The most frames in a batch.
    STRENGTH = 0.35  # The strength of the augmentation, of at most 1.

    def __init__(self, clips: list[LabelledClip], short_side: int, seed: int) -> None:
        self.clips, self.short_side, self.seed = clips, short_side, seed

    def __getitem__(self, number: int) -> LabelledBatch:
        rng = Rng(self.seed, number)
        clip = rng.pick(self.clips, [len(clip.masks) ** 0.5 for clip in self.clips])
        rows, columns = clip.frames[0].shape[:2]
        height, width = even_working_size(rows, columns, self.short_side)
        length = min(self.LENGTH, len(clip.frames))
        augmented = AugmentedClip(rng, clip, np.arange(length, dtype=float), (height, width), self.STRENGTH)
        images, coverage, unknown = map(np.stack, zip(*map(augmented.render, range(length)), strict=True))
        frames, masks = torch.from_numpy(to_bytes(images)), torch.from_numpy(encode_mask(coverage, unknown))
        return LabelledBatch(frames[None], masks[None], torch.tensor([False]), [(0, length)])


def hold_out(clips: list[LabelledClip]) -> tuple[list[LabelledClip], list[LabelledClip]]:
    """Return the clips with the masks to fit on, and with those to score on.

    The second are the last of each clip, since a frame between two fitted ones would flatter the score. Of clips
    with a single mask, some are held out whole.
    """
    if sum(len(clip.masks) for clip in clips) < 2:
        raise ValueError("expected at least two labelled frames: one to fit on, and one to score on")
    fitted, scored, singles = [], [], 0
    for clip in clips:
        masks = sorted(clip.masks.items())
        singles += len(masks) == 1
        held_out = max(len(masks) // HOLD_OUT_EVERY, 1) if len(masks) > 1 else int(singles % HOLD_OUT_EVERY == 2)
        fitted.append(clip._replace(masks=dict(masks[: len(masks) - held_out])))
        scored.append(clip._replace(masks=dict(masks[len(masks) - held_out :])))
    return [clip for clip in fitted if clip.masks], [clip for clip in scored if clip.masks]


def fine_tune(
    model: LongTermSaliency, clips: list[LabelledClip], batches: int, steps: int = 3, rate: float = 0.002
) -> Iterator[Tensor]:
    """Fit the model's fusion in place, by this many `steps` after each of the `batches`, and yield each loss."""
    assert model.fusion is not None
    fusion, generator = model.fusion, torch.Generator().manual_seed(0)
    initialise_weights(fusion, generator)
    optimiser, buffer = Muon(fusion), ReplayBuffer(BUFFER_BYTES, generator)
    dataset = AugmentedBatches(clips, model.short_side, seed=0)
    for number, batch in enumerate(load_batches(dataset, range(batches), model.precision.is_cuda)):
        if samples := measure_samples(model, batch, FRAMES, generator):
            buffer.add(samples)
        rates = [learning_rate(rate, number * steps + step, batches * steps) for step in range(steps)]
        yield take_steps(fusion, optimiser, buffer, FRAMES, rates) if buffer.batches else torch.zeros([])
    fusion.requires_grad_(False).zero_grad()
