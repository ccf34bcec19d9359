"""Fitting a model's fusion.

Measuring a clip costs far more than a step on one of its frames. So the model runs once on each batch of clips, the
network's inputs for some frames go into a replay buffer, and the steps draw from that. The second round's planes come
from the first round as it was then, so both rounds learn together.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..runtime.chunks import Chunk
from .losses import mask_loss, overlaps, stray_loss
from .network import Convolution
from .optimiser import Muon
from .rounds import Fusion

UNLABELLED = 255
"""In a mask, whose other values say how much of a pixel the object covers, from 0 to `COVERED`."""
COVERED = 254

Frames = dict[str, Tensor]
"""The `masks` of some frames and both rounds' inputs, whose names start with `first.` and `second.`."""


class LabelledBatch(NamedTuple):
    """`(B, T + E, H, W, 3)` uint8 `frames`, and `(B, T, H, W)` uint8 `masks`. The last `E` lie beyond the window."""

    frames: Tensor
    masks: Tensor


class FitSchedule(NamedTuple):
    """How a fit spends its work.

    Attributes:
        batches: of clips.
        steps: after each of them.
        frames: in a step.
        kept: the most labelled frames of a batch that go into the buffer.
        memory: the buffer's size, in bytes.
        rate: the highest learning rate. It rises over the first steps, and falls to 0 over the last 60%.
    """

    batches: int
    steps: int
    frames: int
    kept: int
    memory: float
    rate: float

    def rate_at(self, step: int) -> float:
        total = self.batches * self.steps
        return self.rate * min((step + 1) / min(100, 0.1 * total), 1, (total - step) / (0.6 * total))


def randomise(network: nn.Module, generator: torch.Generator) -> None:
    """Give the layers that are still zero their first weights. Those that add to others' maps start small."""
    for name, layer in network.named_modules():
        if isinstance(layer, Convolution) and not layer.weight.any():
            gain = 0.1 if name.endswith(("out", "rating", "summary")) else 0.7 if name.endswith("up") else 1.3
            draws = torch.randn(layer.weight.shape, generator=generator) * gain / layer.weight[0].numel() ** 0.5
            layer.weight.data.copy_(draws)
            layer.bias.data.fill_(-3.0 if name.endswith(("first.out", "outline.out")) else 0.0)


class ReplayBuffer:
    """Keeps the latest frames, up to `memory` bytes, in groups of one size."""

    def __init__(self, memory: float, generator: torch.Generator) -> None:
        self.memory, self.generator = memory, generator
        self.batches: list[Frames] = []

    def add(self, frames: Frames) -> None:
        self.batches.append(frames)
        while (
            len(self.batches) > 1 and sum(one.nbytes for batch in self.batches for one in batch.values()) > self.memory
        ):
            del self.batches[0]

    def draw(self, count: int, groups: int = 24) -> Frames:
        """Return about `count` frames of one size, from up to `groups` batches."""
        order = [self.batches[index] for index in torch.randperm(len(self.batches), generator=self.generator).tolist()]
        alike = [batch for batch in order if batch["masks"].shape[1:] == order[0]["masks"].shape[1:]][
            : min(groups, count)
        ]
        alike = (alike * groups)[: min(groups, count)]
        each, runs = count // len(alike), []
        for batch in alike:  # A batch's frames are in random order, so any run of them is a sample.
            start = int(torch.randint(max(len(batch["masks"]) - each, 0) + 1, [], generator=self.generator))
            runs.append((batch, slice(start, start + each)))
        return {name: torch.cat([batch[name][run] for batch, run in runs]) for name in order[0]}


def kept_frames(fusion: Fusion, planes: dict[str, Tensor], masks: Tensor, chosen: Tensor) -> Frames:
    """Return the `chosen` rows, among all `B * T`, in half precision."""
    clips, frames = chosen // masks.shape[1], chosen % masks.shape[1]
    rows = {name: values[clips, frames] for name, values in planes.items()}
    sizes = [rows["place"].shape[2], *((side + 1) // 2 for side in rows["superpixels"].shape[1:])]
    found = {"masks": masks[clips, frames]}
    for prefix, stage in (("first.", fusion.first), ("second.", fusion.second)):
        for name, values in stage.inputs(Chunk(rows, {}, sizes)).items():
            name = name if name in ("features", "superpixels") else prefix + name  # Both rounds have these.
            found[name] = values.nan_to_num().bfloat16() if values.is_floating_point() else values
    return found


def has_fast_bfloat16(device: str) -> bool:
    return device == "cuda" or torch.cpu._is_avx512_bf16_supported()


def loss_on(fusion: Fusion, frames: Frames) -> Tensor:
    device = frames["masks"].device.type
    is_halved = has_fast_bfloat16(device)
    first, second = (
        {
            name.removeprefix(prefix): values.float() if values.is_floating_point() and not is_halved else values
            for name, values in frames.items()
        }
        for prefix in ("first.", "second.")
    )
    with torch.autocast(device, torch.bfloat16, is_halved):
        guess, state = fusion.first.decide(first)
        logits, maps = fusion.second.decide(second, state)
    logits, known = logits.float(), (frames["masks"] != UNLABELLED).float()
    truth = frames["masks"] * known / COVERED
    coarse_truth, coarse_known = (
        F.adaptive_avg_pool2d(one, (guess.shape[2], guess.shape[3])) for one in (truth, known)
    )
    loss = mask_loss(logits, truth, known, 4.0) + 0.5 * mask_loss(guess[:, 0].float(), coarse_truth, coarse_known, 0.5)

    found = logits.detach().sigmoid()
    rating, area = fusion.second.rate(found, maps.detach().float())
    rated = F.binary_cross_entropy_with_logits(rating, overlaps((found > 0.5) * known, truth, 1e-3), area.clamp(max=1))
    return loss + stray_loss(logits, truth, known) + 0.1 * rated


def without_some_features(frames: Frames, generator: torch.Generator, dropped: float = 0.2) -> Frames:
    """Drop some of a backbone's channels, so that no few of them decide, and at times all, as a caller's own do."""
    if "features" not in frames:
        return frames
    if torch.rand([], generator=generator) < 0.05:
        return {name: values for name, values in frames.items() if name != "features"}
    count, _, channels = frames["features"].shape
    kept = torch.rand(count, 1, channels, generator=generator) > dropped
    return frames | {"features": frames["features"] * kept.to(frames["features"].device, non_blocking=True)}


def fit(
    fusion: Fusion,
    planes_of: Callable[[Tensor, Tensor | None], dict[str, Tensor]],
    batches: Iterable[LabelledBatch],
    schedule: FitSchedule,
    seed: int = 0,
) -> Iterable[Tensor]:
    """Fit `fusion` in place, and yield the loss after each batch.

    Args:
        fusion: on the device to work on.
        planes_of: from `(B, T, 3, H, W)` clips and any later frames to the planes of the model that holds the fusion.
        batches: `schedule.batches` of them.
        schedule: how much work to do.
        seed: for the first weights and the order of frames.
    """
    generator = torch.Generator().manual_seed(seed)
    randomise(fusion, generator)
    optimiser, buffer = Muon(fusion.requires_grad_()), ReplayBuffer(schedule.memory, generator)
    device = optimiser.momentum.device
    for number, batch in enumerate(batches):
        labelled = (batch.masks.flatten(0, 1)[:, ::8, ::8].flatten(1).amin(1) != UNLABELLED).nonzero()[:, 0]
        chosen = labelled[torch.randperm(len(labelled), generator=generator)[: schedule.kept]]
        frames, masks, chosen = (one.to(device, non_blocking=True) for one in (*batch, chosen))
        clips, later = frames.permute(0, 1, 4, 2, 3).contiguous().tensor_split([masks.shape[1]], 1)
        if len(chosen):
            with torch.no_grad():
                buffer.add(kept_frames(fusion, planes_of(clips, later if later.numel() else None), masks, chosen))
        loss = torch.zeros([])
        for step in range(schedule.steps if buffer.batches else 0):
            fusion.zero_grad()
            loss = loss_on(fusion, without_some_features(buffer.draw(schedule.frames), generator))
            loss.backward()
            nn.utils.clip_grad_norm_(fusion.parameters(), 3.0)
            optimiser.step(schedule.rate_at(number * schedule.steps + step))
        yield loss.detach()
    fusion.zero_grad()
    fusion.requires_grad_(False)
