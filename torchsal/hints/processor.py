"""Applying hints to a stream of segmented frames."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np
import torch
from torch import Tensor

from ..runtime.stage import Stage
from .editor import BackwardMaps, ShotEditor
from .flow_propagator import FlowPropagator
from .frames import SegmentedFrames
from .hint import Hint, warn
from .prompts import PromptedFrame, PromptReader, TargetIds, choose_ids, number_targets
from .propagation import Propagator
from .spill import SpillBuffer


@dataclass
class HintedShot:
    """One shot, as far as it has been read.

    Attributes:
        number: as in `SegmentedFrames`.
        waiting: the batches that wait for a later hint.
        waiting_frames: the frames of each waiting batch.
        editor: None until the wait is over.
    """

    number: int
    prompts: list[PromptedFrame] = field(default_factory=list)
    waiting: SpillBuffer[SegmentedFrames] = field(default_factory=SpillBuffer)
    waiting_frames: list[range] = field(default_factory=list)
    editor: ShotEditor | None = None

    def visibility(self, object_ids: list[int], frames: range) -> np.ndarray:
        """Return for each of some waiting `frames` whether it shows any of these detected objects."""
        visible = []
        for index, span in enumerate(self.waiting_frames):
            if span.start < frames.stop and frames.start < span.stop:
                batch, rows = self.waiting[index], slice(max(frames.start - span.start, 0), frames.stop - span.start)
                masks = torch.isin(batch.ids[rows], batch.ids.new_tensor(object_ids)) & (batch.saliency[rows] > 0.5)
                visible.append(masks.flatten(1).any(1))
        return torch.cat(visible).numpy(force=True)


@dataclass
class HintProcessorState:
    """What `HintProcessor` carries from batch to batch.

    Attributes:
        unignored: `(h, w)` bool, the part of the frames that no hint ignores, or None if that is all.
        count: the frames so far.
        numbering: the targets' ids, which are chosen when the first result is due.
        empty_shots: the numbers of the shots in which nothing is kept.
    """

    unignored: Tensor | None = None
    count: int = 0
    shot: HintedShot | None = None
    numbering: TargetIds | None = None
    empty_shots: list[int] = field(default_factory=list)


class HintProcessor(Stage):
    """Keeps, adds and drops what hints name, each within its own shot.

    A point or a box on a detected object selects that object's id. Anything else is propagated along the flow, or by
    `sam`. Batches wait until the last hint's frame or a cut.

    Args:
        hints: of which at least one has a frame. Those without one are left to the caller.
        size: the height and width of the frames that the hints refer to.
        sam: segments and propagates what is kept, and what is not detected.

    Attributes:
        short_side: the working size that it wants, or None if the model's serves.
        keeps: whether only what the hints name is returned.
        replaces_refinement: whether `sam` draws all that is returned, so that the model's own refinement is not needed.
    """

    SAM_SIDE = 480  # The short side in pixels of the frames that `sam` works on.

    def __init__(self, hints: Sequence[Hint], size: Sequence[int], sam: Propagator | None = None) -> None:
        super().__init__()
        self.hints, self.size = list(hints), (size[0], size[1])
        self.by_frame: dict[int, list[Hint]] = defaultdict(list)
        for hint in hints:
            if hint.frame is not None:
                self.by_frame[int(hint.frame)].append(hint)
        self.targets = number_targets([hint for hint in hints if hint.frame is not None])
        self.propagator = sam or FlowPropagator()
        self.short_side = None if sam is None else self.SAM_SIDE
        self.keeps = any(hint.keeps for hint in hints)
        self.replaces_refinement = self.keeps and sam is not None

    def release(self, state: HintProcessorState, shot: HintedShot) -> Iterator[tuple[Tensor, Tensor]]:
        """End a shot's wait: propagate backwards from its last hint, and yield the results of its batches so far."""
        if state.numbering is None:
            state.numbering = choose_ids(self.targets, int(shot.waiting[-1].ids.max()))
        if self.keeps and all(hint.drops for prompt in shot.prompts for hint in prompt.hints.values()):
            state.empty_shots.append(shot.number)
        editor = shot.editor = ShotEditor(self.propagator, shot.prompts, shot.visibility, state.numbering, self.keeps)
        ranges, start = shot.waiting_frames, editor.backward_start
        count = sum(frames.start <= start for frames in ranges) if start > ranges[0].start else 0
        backward = SpillBuffer[BackwardMaps]()
        with self.running():
            for index in reversed(range(count)):
                backward.append(editor.backward(shot.waiting[index], ranges[index]))
        for index, frames in enumerate(ranges):
            with self.running():
                maps = backward[count - 1 - index] if index < count else BackwardMaps()
                edited = editor.edit(shot.waiting[index], frames, maps)
            yield edited
        shot.waiting, shot.waiting_frames = SpillBuffer(), []

    def end_shot(self, state: HintProcessorState, shot: HintedShot, end: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the results that still wait in a shot, which stops before the frame `end`, and report its absences."""
        if shot.editor is None:
            yield from self.release(state, shot)
        assert shot.editor is not None
        for log in shot.editor.absences.values():
            log.report(end)

    def end_clip(self, state: HintProcessorState) -> Iterator[tuple[Tensor, Tensor]]:
        """Raise if the clip has ended before a hint's frame. Otherwise end its last shot, and warn of empty shots."""
        for hint in self.hints:
            hint.check_length(state.count)
        assert state.shot is not None
        yield from self.end_shot(state, state.shot, state.count)
        if state.empty_shots and state.shot.number > 0:
            shots = f"shot{'s' * (len(state.empty_shots) > 1)} {', '.join(map(str, state.empty_shots))}"
            warn(
                f"keeping leaves {shots} empty, counted from 0, since a hint holds in its own shot alone; "
                "to leave all else as it was found, use --add, or add=True"
            )

    def step(
        self, state: HintProcessorState, batch: SegmentedFrames | None
    ) -> tuple[HintProcessorState, Iterable[tuple[Tensor, Tensor]]]:
        """Take the next batch, or None after the last.

        Returns the state, and the new saliency and ids of each batch that is due, in order. Those are computed as they
        are read, so read them all before the next step. A pixel that no hint touches keeps its values exactly.
        """
        if batch is None:
            return state, self.end_clip(state)
        due: list[Iterable[tuple[Tensor, Tensor]]] = []
        if state.shot is None or state.shot.number != batch.shot:
            if state.shot is not None:
                due.append(self.end_shot(state, state.shot, state.count))
            state.shot = HintedShot(batch.shot)
        shot, frames = state.shot, range(state.count, state.count + len(batch.frames))
        state.count, batch = frames.stop, batch._replace(flow=batch.flow.half())
        with self.running():
            if shot.editor is not None:
                return state, [shot.editor.edit(batch, frames, BackwardMaps())]
            reader = PromptReader(self.targets, self.size, self.propagator.segment, self.replaces_refinement)
            for row, frame in enumerate(frames):
                if frame in self.by_frame:
                    shot.prompts.append(reader.read(self.by_frame[frame], batch.to_float(row), state.unignored))
        shot.waiting.append(batch)
        shot.waiting_frames.append(frames)
        if state.count > max(self.by_frame):
            due.append(self.release(state, shot))
        return state, chain(*due)
