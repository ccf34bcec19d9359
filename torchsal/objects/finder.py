"""From any model's estimates to its objects, with any hints."""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from ..errors import is_number
from ..hints import Hint, HintProcessor, HintProcessorState
from ..hints.propagation import PropagatorProvider
from ..ops import resize
from ..result import ObjectTable, Result
from ..runtime.settings import ModelSettings
from ..vision.estimates import Estimate, WorkingCopies, even_spans
from ..vision.frames import ResizeToBytes
from .association.model import IdMaps, MinimumSize
from .association.tracklets import TrackMemory
from .batches import TrackedBatch, slice_batch, take_oldest
from .detections import DetectionDecoder, Detections, concat_detections
from .detector import CELL, cell_flow
from .hinting import apply_hints, merge_hinted
from .inputs import DetectorInputs, InputResampler, resample_saliency
from .instance_masks import InstanceMasks
from .results import ResultBuilder, replace_mask
from .weights import load_shipped_networks


@dataclass
class FinderState:
    """What `ObjectFinder` carries from one estimate to the next.

    Attributes:
        memory: the tracks of the frames that have their ids.
        shot: the latest estimate's.
        last_frame: the latest frame, at the working size.
        waiting: the frames that wait for their ids, each with its `saliency` over the whole frame.
        detections: those of the `waiting` frames.
        held: the frames that have their ids, and wait for a hint.
    """

    memory: TrackMemory
    hints: HintProcessorState
    shot: int = 0
    last_frame: Tensor | None = None
    waiting: deque[TrackedBatch] = field(default_factory=deque)
    detections: list[Detections] = field(default_factory=list)
    held: deque[TrackedBatch] = field(default_factory=deque)


class ObjectFinder(ResultBuilder):
    """Detects and tracks the objects in one clip's estimates, and applies its hints.

    Args:
        model: whose settings hold, and whose SAM 2, if it has one, follows the hints.
        min_size: the length in pixels that a side of an object's box must reach.
        min_frames: the frames that an object must last.
        most_delay: the most frames that may wait for later ones, if there is a limit.
        waits_for_min_frames: whether `min_frames` frames wait all the same. If not, an object may lack its first ones.

    Attributes:
        least_delay: the number of frames that wait even when the source pauses.
        working_unignored: `unignored` at the size of the `copies`. A pixel is true if any that it covers is.
    """

    DELAY = 40  # The frames that wait. They show whether two things that came in together will part.
    TIME_TO_GROW = 256  # An object is dropped from the frames that come more than this before it reaches `min_size`.
    MAX_STRIDE = 256  # The most frames that get their ids at once.

    copies: WorkingCopies

    def __init__(
        self,
        model: nn.Module,
        hints: list[Hint],
        size: Sequence[int],
        device: torch.device,
        min_size: float = 0,
        min_frames: int = 0,
        most_delay: int | None = None,
        waits_for_min_frames: bool = False,
    ) -> None:
        for name, minimum in (("min_size", min_size), ("min_frames", min_frames)):
            if not is_number(minimum, 0):
                raise ValueError(f"expected {name} as a number from 0, got {minimum!r}")
        settings = ModelSettings.of(model)
        super().__init__(settings, hints, size, device)
        self.device, self.has_minimums = device, bool(min_size or min_frames)
        delay = max(self.DELAY, math.ceil(min_frames), self.TIME_TO_GROW if min_size else 0)
        self.least_delay = math.ceil(min_frames) * waits_for_min_frames
        self.delay = max(delay if most_delay is None else min(delay, most_delay), self.least_delay)

        self.hint_processor, short_side = None, settings.short_side
        if any(hint.frame is not None for hint in hints):
            providers = (part for part in model.modules() if isinstance(part, PropagatorProvider))
            sam = next((part.propagator(self.size) for part in providers), None)
            self.hint_processor = HintProcessor(hints, size, sam)
            short_side = self.hint_processor.short_side or short_side
            self.needs_refinement = not self.hint_processor.replaces_refinement

        detector, self.association = load_shipped_networks(device)
        self.minimum_size = MinimumSize(min_size * self.grid[0] / size[0] / CELL, min_frames)
        self.copies, self.resize_frames = WorkingCopies(size, short_side), ResizeToBytes()
        self.resampler, self.decoder = InputResampler(), DetectionDecoder(detector)
        self.instance_masks = InstanceMasks()
        settings.apply(self).to(device)
        self.working_unignored = self.unignored
        if self.unignored is not None and self.size != self.copies.size:
            with self.running():
                self.working_unignored = resize(self.unignored[None, None].float(), *self.copies.size)[0, 0] > 0

    def start(self) -> FinderState:
        memory = TrackMemory.empty(torch.zeros([], dtype=torch.long, device=self.device))
        return FinderState(memory, HintProcessorState(self.working_unignored))

    def detect(self, inputs: DetectorInputs, last_frame: Tensor | None) -> Detections:
        """Run the detector. It works on `grid`, also when the hints want larger frames."""
        frames, saliency, flow, camera = inputs
        if saliency.shape[1:] != self.grid:
            frames = self.resize_frames(frames, *self.grid)
            last_frame = None if last_frame is None else self.resize_frames(last_frame, *self.grid)
            saliency = resample_saliency(saliency, None, self.frame_rect, self.frame_rect, self.grid)
            scale = self.grid[0] / 2 / flow.shape[3]
            flow = resize(flow.flatten(1, 2), self.grid[0] // 2, self.grid[1] // 2).unflatten(1, [2, 2]) * scale
            camera = camera * scale
        return self.decoder(frames, saliency, cell_flow(flow, camera), camera / (CELL // 2), last_frame)

    def attach_ids(self, state: FinderState, maps: IdMaps) -> list[TrackedBatch]:
        """Take the oldest frames off the queue, and return them in batches with their `maps`."""
        batches, done = [], 0
        while done < len(maps.ids):
            oldest = take_oldest(state.waiting, len(maps.ids) - done)
            for start, stop in even_spans(oldest.estimate.length, self.batch_size):
                batch = slice_batch(oldest, start, stop)
                batches.append(batch._replace(id_maps=maps.slice_frames(done + start, done + stop)))
            done += oldest.estimate.length
        return batches

    def associate(
        self, state: FinderState, detections: Detections | None, settled: int, delay: int, last: bool = False
    ) -> list[TrackedBatch]:
        """Take any further `detections`, and return the waiting frames with their ids, but for the latest `delay`.

        The detections after the first `settled` are a preview of frames that will come again. With `last`, the clip
        ends here, so that the memory is of no more use.
        """
        parts = state.detections if detections is None else [*state.detections, detections]
        final = sum(len(part.labels) for part in state.detections) + settled
        ready = max(final - delay, 0)
        if ready == 0:
            state.detections += [] if detections is None else [detections.slice_frames(0, settled)]
            return []
        pending, batches = concat_detections(parts), []
        total = len(pending.labels)
        for start in range(0, ready, self.MAX_STRIDE):
            stride = min(self.MAX_STRIDE, ready - start)
            stop = min(start + stride + max(self.delay, total - ready), total)
            window = pending if stop - start == total else pending.slice_frames(start, stop)
            has_more = start + stride < total or not last
            state.memory, maps = self.association(state.memory, window, stride, has_more, self.minimum_size)
            batches += self.attach_ids(state, maps)
        state.detections = [Detections(*map(torch.clone, pending.slice_frames(ready, final)))] if ready < final else []
        return batches

    def track(self, state: FinderState, estimate: Estimate | None, last: bool) -> list[TrackedBatch]:
        """Return the batches that get their ids once this estimate is taken in."""
        batches = []
        if estimate is None or estimate.blank or estimate.shot != state.shot:
            is_pause = estimate is None and not last
            batches += self.associate(state, None, 0, self.least_delay * is_pause)
            state.last_frame = None
        if estimate is None:
            return batches
        if estimate.shot != state.shot:
            state.shot = estimate.shot
            state.memory = TrackMemory.empty(state.memory.last_id)  # A new shot shares no id with the last.
        settled = estimate.settled
        if estimate.blank:
            state.memory = state.memory.advance(settled)
            return batches + self.split(estimate)

        inputs = self.resampler(estimate, self.frame_rect, state.last_frame)
        if self.working_unignored is not None:
            inputs = inputs._replace(saliency=inputs.saliency * self.working_unignored)
        detections = self.detect(inputs, state.last_frame)
        state.last_frame = None if last else inputs.frames[settled - 1 : settled].clone()
        frames, flow = (None, None) if self.hint_processor is None else (inputs.frames, inputs.flow)
        backward_flow = inputs.flow[:, 1].clone()  # A view would keep the other half alive.
        estimate = estimate._replace(frames=frames, flow=flow, backward_flow=backward_flow, camera=inputs.camera)
        state.waiting.append(slice_batch(TrackedBatch(estimate, inputs.saliency, None), 0, settled))
        return batches + self.associate(state, detections, settled, 0 if last else self.delay, last)

    def step(
        self, state: FinderState, estimate: Estimate | None, last: bool = False
    ) -> tuple[FinderState, Iterable[TrackedBatch]]:
        """The estimate must have its `frames`. After None, no frame waits for later ones but for a hint."""
        with self.running():
            batches = self.track(state, estimate, last)
        if self.hint_processor is None:
            return state, batches
        return state, apply_hints(self.hint_processor, state.hints, state.held, [*batches, None] if last else batches)

    def upsample(self, batch: TrackedBatch, frames: Tensor) -> Result:
        result = super().upsample(batch, frames)
        return result if batch.changed is None else merge_hinted(result, batch, frames, self.upsampler)

    def forward(self, batch: TrackedBatch, frames: Tensor) -> tuple[Result, Tensor, ObjectTable]:
        """Return the result for the full-size `frames`, their `(n, H, W)` ids, and the objects in them.

        The result is the model's own, but for what the hints, `min_size` and `min_frames` change.
        """
        result = super().forward(batch, frames)[0]
        if batch.saliency is not None and batch.id_maps is not None and batch.id_maps.unique_ids:
            ids, table = self.instance_masks(batch.id_maps, batch.saliency, result.mask)
        else:
            empty = result.boxes[:, :0]
            ids = empty.new_zeros([], dtype=torch.int32).expand_as(result.mask)
            table = ObjectTable(empty.int(), empty[..., None].expand(-1, -1, 4), empty.long(), empty)
        if self.has_minimums and not batch.estimate.blank:
            result = replace_mask(result, ids > 0)
        return result, ids, table
