"""From any model's estimates to its objects, with any hints."""

import math
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from numbers import Real

import torch
from torch import Tensor, nn

from ..hints import Hint, HintProcessor, unignored
from ..hints.walks import OffersPropagator
from ..ops import resize
from ..result import Result, Seen
from ..runtime.helpers import configured_like
from ..runtime.stage import Stage
from ..vision.estimates import Estimate, at_full_size, batch_length, spans, whole
from ..vision.frames import ResizeToBytes, even_working_size
from ..vision.output import ResultUpsampler
from .batches import TrackedBatch, rows_of, take_oldest, without_ids
from .detections import DetectionDecoder, Detections
from .detector import CELL, cell_flow
from .dividing import InstanceMasks
from .hinted import HintQueue, outside_ignored, redrawn, with_hints, with_mask, without_ignored
from .identities import IdMaps, MinimumSize
from .inputs import DetectorInputs, InputResampler, shrunk_maps
from .tracking import TrackingState, WindowedTracker
from .weights import shipped_networks


@dataclass
class FinderState:
    """What `ObjectFinder` carries from one estimate to the next.

    Attributes:
        tracking: that stage's.
        shot: the latest.
        last: the copy of its latest frame.
        unnamed: the frames that wait for their ids, each with its `saliency` over the whole frame.
        hints: the frames that wait for one.
    """

    tracking: TrackingState
    shot: int = 0
    last: Tensor | None = None
    unnamed: deque[TrackedBatch] = field(default_factory=deque)
    hints: HintQueue = field(default_factory=HintQueue)


class ObjectFinder(Stage):
    """Gives the objects in one clip's estimates their ids, and applies its hints.

    Args:
        model: whose choice of kernels holds, and whose SAM 2, if it has one, follows the hints.
        hints: checked against `size`.
        size: the height and width of the frames.
        device: the model's.
        min_size: the length in pixels that a side of an object's box must reach.
        min_frames: the frames that an object must last.
        most_delay: the most frames that may wait for later ones, if there is a limit.
        waits_for_min_frames: whether that many wait all the same. If not, an object may lack its first frames.

    Attributes:
        kept: `(H, W)` bool, the part of the frames that is not ignored, if any is.
        short_side: the one that the estimates' `frames` must have.
        refined: whether the model's refinement has any say. Where SAM follows the kept objects, it has none.
        delay: the frames that wait for later ones.
        least_delay: those that wait even when the source pauses.
    """

    WORKING_SIDE = 240  # For a model that has none.
    DELAY = 40  # With a window's overlap, enough to see whether two things that came in together part.
    TIME_TO_GROW = 256  # An object is dropped from the frames that come more than this before it reaches `min_size`.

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
        super().__init__()
        for name, least in (("min_size", min_size), ("min_frames", min_frames)):
            if not isinstance(least, Real) or not 0 <= float(least) < float("inf"):
                raise ValueError(f"expected {name} as a number from 0, got {least!r}")
        self.screen, self.device, self.kept = whole(size), device, unignored(hints, size, device)
        self.longest = batch_length(getattr(model, "chunk_size", None), size, device)
        delay = max(self.DELAY, math.ceil(min_frames), self.TIME_TO_GROW if min_size else 0)
        self.least_delay = math.ceil(min_frames) * waits_for_min_frames
        self.delay = max(delay if most_delay is None else min(delay, most_delay), self.least_delay)
        self.short_side = getattr(model, "short_side", self.WORKING_SIDE)
        self.grid = torch.Size(even_working_size(size[0], size[1], self.short_side))

        detector, identities = shipped_networks(device)
        limits = MinimumSize(min_size * self.grid[0] / size[0] / CELL, min_frames)
        self.filters = bool(min_size or min_frames)
        self.screening, self.copying, self.detecting = InputResampler(), ResizeToBytes(), DetectionDecoder(detector)
        self.tracking, self.full_size, self.dividing = (
            WindowedTracker(identities, self.delay, limits),
            ResultUpsampler(),
            InstanceMasks(),
        )
        configured_like(model, self).to(device)

        self.steering, self.refined = None, True
        if any(hint.frame is not None for hint in hints):
            offers = (part for part in model.modules() if isinstance(part, OffersPropagator))
            sam = next((part.propagator((size[0], size[1])) for part in offers), None)
            self.steering = configured_like(model, HintProcessor(hints, size, sam)).to(device)
            self.short_side, self.refined = self.steering.short_side or self.short_side, not self.steering.redraws

    def start(self) -> FinderState:
        return FinderState(self.tracking.start(self.device))

    def detected(self, seen: DetectorInputs, last: Tensor | None) -> Detections:
        """The ids are found on one grid, whatever size the hints want. `last` is as in `InputResampler`."""
        frames, saliency, flow, camera = seen
        if saliency.shape[1:] != self.grid:
            frames, last = self.copying(frames, *self.grid), None if last is None else self.copying(last, *self.grid)
            saliency = shrunk_maps(saliency, None, self.screen, self.screen, self.grid)
            scale = self.grid[0] / 2 / flow.shape[3]
            flow = resize(flow.flatten(1, 2), self.grid[0] // 2, self.grid[1] // 2).unflatten(1, [2, 2]) * scale
            camera = camera * scale
        return self.detecting(frames, saliency, cell_flow(flow, camera), camera / (CELL // 2), last)

    def paired(self, state: FinderState, due: list[IdMaps]) -> list[TrackedBatch]:
        """Take the frames whose ids are `due` off the queue, in batches."""
        batches = []
        for found in due:
            done = 0
            while done < len(found.ids):
                some = take_oldest(state.unnamed, len(found.ids) - done)
                for start, stop in spans(some.estimate.length, self.longest):
                    batches.append(rows_of(some, start, stop)._replace(found=found.frames(done + start, done + stop)))
                done += some.estimate.length
        return batches

    def identified(self, state: FinderState, estimate: Estimate | None, last: bool) -> list[TrackedBatch]:
        """Return the batches that get their ids once this estimate is taken in."""
        batches = []
        if estimate is None or estimate.blank or estimate.shot != state.shot:
            is_pause = estimate is None and not last
            batches += self.paired(state, self.tracking(state.tracking, None, 0, self.least_delay * is_pause))
            state.last = None
        if estimate is None:
            return batches
        if estimate.shot != state.shot:
            state.shot = estimate.shot
            self.tracking.cut(state.tracking)
        settled = estimate.settled
        if estimate.blank:
            self.tracking.pause(state.tracking, settled)
            return batches + without_ids(estimate, self.longest)

        seen = self.screening(estimate, self.screen, state.last)
        seen = seen._replace(saliency=outside_ignored(seen.saliency, self.kept))
        found = self.detected(seen, state.last)
        state.last = None if last else seen.frames[settled - 1 : settled].clone()
        frames, flow = (None, None) if self.steering is None else (seen.frames, seen.flow)
        waiting = TrackedBatch(estimate._replace(frames=frames, flow=flow, camera=None), seen.saliency, None)
        state.unnamed.append(rows_of(waiting, 0, settled))
        due = self.tracking(state.tracking, found, settled, 0 if last else self.delay, last)
        return batches + self.paired(state, due)

    def step(
        self, state: FinderState, estimate: Estimate | None, last: bool = False
    ) -> tuple[FinderState, Iterable[TrackedBatch]]:
        """Take the next estimate, which has its `frames`. With None, no frame waits for later ones but for a hint.

        With `last`, the clip ends here.

        Returns the state, and the batches that are due. Read them all before the next step.
        """
        with self.running():
            batches = self.identified(state, estimate, last)
        if self.steering is None:
            return state, batches
        return state, with_hints(self.steering, state.hints, [*batches, None] if last else batches, self.kept)

    def forward(self, batch: TrackedBatch, frames: Tensor) -> tuple[Result, Tensor, Seen]:
        """Return the result for the full-size `frames`, their ids, and `Seen` as `InstanceMasks` gives it.

        The result is the model's own, but for what the hints and the least sizes change.
        """
        estimate, saliency, found, steered = batch
        with self.running():
            result = at_full_size(estimate, frames, self.full_size)
            if steered is not None:
                result = redrawn(result, batch, frames, self.full_size)
            if self.kept is not None and not estimate.blank:
                result = without_ignored(result, self.kept)
        if saliency is not None and found is not None and found.numbers:
            ids, seen = self.dividing(found, saliency, result.mask)
        else:
            none = result.boxes[:, :0]
            ids = none.new_zeros([], dtype=torch.int32).expand_as(result.mask)
            seen = Seen(none.int(), none[..., None].expand(-1, -1, 4), none.long(), none)
        return with_mask(result, ids > 0) if self.filters and not estimate.blank else result, ids, seen
