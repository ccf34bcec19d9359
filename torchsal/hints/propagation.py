"""Propagating seeds through a shot, in either direction."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import torch
from torch import Tensor

from .frames import FloatFrames, SegmentedFrames, TargetMaps
from .hint import Hint, report_split
from .prompts import PromptedFrame
from .schedule import HintSpan, prompt_weights

CHUNK = 8  # A propagator prepares this many frames at once.
SAME_OBJECT = 0.7  # A propagated target is the object that another hint names if they have this share of each other.


class Propagator(Protocol):
    """Carries targets from frame to frame. It holds them in `L` layers, so its maps are `(1, L, h, w)`."""

    def segment(self, hint: Hint, frame: FloatFrames, region: Tensor, detected: Tensor | None) -> Tensor:
        """Return the `(h, w)` seed of a point or a box, given its `region` and any object that it alone names."""

    def prepare(self, frames: FloatFrames) -> Sequence[Any]:
        """Return what `seed` and `advance` take of each frame."""

    def seed(self, memory: Any, frame: Any, prompt: PromptedFrame, all_targets: list[int]) -> tuple[Any, TargetMaps]:
        """Start afresh on the targets of `prompt`. `all_targets` are the shot's, and `memory` is None at first."""

    def advance(self, memory: Any, frame: Any) -> tuple[Any, TargetMaps]:
        """Move on by one frame, and return the new memory and the maps."""


@runtime_checkable
class PropagatorProvider(Protocol):
    """A stage of a model that can propagate hints better than the flow does."""

    def propagator(self, size: tuple[int, int]) -> Propagator:
        """Return a propagator for hints on frames of this height and width."""


def _flatten_layers(maps: TargetMaps) -> TargetMaps:
    """Reduce `(1, L, h, w)` maps to one layer, which has the likeliest target of each pixel."""
    if maps.probability.shape[1] == 1:
        return maps
    probability, layer = maps.probability.max(1, keepdim=True)
    return TargetMaps(probability, maps.targets.gather(1, layer))


@dataclass
class SeedPropagation:
    """One pass through a shot with these `prompts`, by their frames, for the seeds that hold on `spans`."""

    propagator: Propagator
    prompts: dict[int, PromptedFrame]
    spans: list[HintSpan]
    target_count: int
    backwards: bool
    memory: Any = None

    def report_splits(self, maps: TargetMaps, prompt: PromptedFrame, frame: FloatFrames) -> None:
        """Warn of each target that arrives on what `prompt` names as another."""
        arrived = (maps.targets * (maps.probability > 0.5))[0, 0]
        named = torch.zeros_like(arrived)
        for object_id, target in prompt.selections.items():
            named.masked_fill_(((frame.ids == object_id) & (frame.saliency > 0.5))[0, 0], target)
        if prompt.seeds is not None:
            named = torch.where(prompt.seeds.probability > 0.5, prompt.seeds.targets, named)
        both = torch.stack([arrived, named])[:, (arrived > 0) & (named > 0)]
        if both.numel() == 0:
            return
        pairs, shared = both.unique(return_counts=True, dim=1)
        larger = torch.maximum(arrived.flatten().bincount()[pairs[0]], named.flatten().bincount()[pairs[1]])
        for old, new in pairs[:, shared > SAME_OBJECT * larger].T.tolist():
            first, second = next(span.hint for span in self.spans if span.target == old), prompt.hints[new]
            is_reported = self.backwards and new in prompt.seeded  # The pass forwards reports it.
            if old not in prompt.hints and not is_reported and not (first.drops and second.drops):
                report_split(first, second)

    def prepared_frames(self, batch: SegmentedFrames, rows: range) -> Iterator[tuple[int, Any]]:
        """Yield each of `rows` with its prepared frame, in the order of this pass."""
        order = -1 if self.backwards else 1
        for start in rows[::CHUNK][::order]:
            frames = self.propagator.prepare(batch.to_float(start, min(CHUNK, rows.stop - start), self.backwards))
            yield from list(enumerate(frames, start))[::order]

    def propagate(self, batch: SegmentedFrames, frames: range) -> tuple[TargetMaps, Tensor]:
        """Pass through the next `batch`, of these `frames`. Returns `(n, h, w)` maps, and their `prompt_weights`."""
        weights = prompt_weights(self.spans, frames, self.target_count, batch.frames.device)
        holds, all_targets = weights.sign().unbind(), sorted({span.target for span in self.spans})
        seed_rows = [span.frame - frames.start for span in self.spans]
        rows = range(len(frames))
        rows = rows[: max(0, max(seed_rows) + 1)] if self.backwards else rows[max(0, min(seed_rows)) :]
        zeros = torch.zeros_like(batch.ids[:1, None])
        outputs = [TargetMaps(zeros.float(), zeros.long())] * len(frames)
        for row, frame in self.prepared_frames(batch, rows):
            prompt = self.prompts.get(frames[row])
            if self.memory is not None:
                self.memory, maps = self.propagator.advance(self.memory, frame)
                if prompt is not None:
                    self.report_splits(_flatten_layers(maps), prompt, batch.to_float(row))
            if prompt is not None:
                self.memory, maps = self.propagator.seed(self.memory, frame, prompt, all_targets)
            outputs[row] = _flatten_layers(TargetMaps(maps.probability * holds[row].take(maps.targets), maps.targets))
        return TargetMaps(*(torch.cat(field)[:, 0] for field in zip(*outputs, strict=True))), weights


def merge_passes(forward: tuple[TargetMaps, Tensor], backward: tuple[TargetMaps, Tensor]) -> TargetMaps:
    """Merge what `propagate` returns in the two directions. Where both claim a pixel, the nearer prompt has it."""
    first, second = (
        torch.where(probability > 0.5, 1 + weights.gather(1, targets.flatten(1)).view_as(targets), probability)
        for (probability, targets), weights in (forward, backward)
    )
    return TargetMaps(*(torch.where(first >= second, *pair) for pair in zip(forward[0], backward[0], strict=True)))
