"""Applying hints to a stream of segmented frames, forwards and backwards from their own."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..ops import resize
from ..runtime.stage import Stage
from ..runtime.transfer import send
from .absences import Absences
from .bridging import Bridge
from .flow_propagator import FlowPropagator
from .frames import Claims, SegmentedFrame, SegmentedFrames
from .hint import Hint, unignored, warn
from .marks import Mark, Marking
from .painting import with_drawn, with_picks, without_dropped
from .schedule import HintSchedule, picked
from .spool import Spool
from .targets import TargetIds, choose_ids, number_targets
from .walks import Follower, Walk, follow, merged


@dataclass
class HintedShot:
    """One shot, as far as it has come.

    Attributes:
        number: as in `SegmentedFrames`.
        marks: its hinted frames.
        waiting: the frames of each batch that waits for a later hint,
        held: and those batches.
        schedule: is made when the wait is over,
        walk: and so is the walk forwards.
        bridges: forwards, for the kept objects that are picked.
        absences: of each kept id.
    """

    number: int
    marks: list[Mark] = field(default_factory=list)
    waiting: list[range] = field(default_factory=list)
    held: Spool = field(default_factory=Spool)
    schedule: HintSchedule | None = None
    walk: Walk | None = None
    bridges: list[Bridge] = field(default_factory=list)
    absences: dict[int, Absences] = field(default_factory=dict)


@dataclass
class HintProcessorState:
    """What `HintProcessor` carries from batch to batch.

    Attributes:
        count: the frames so far.
        shot: the latest.
        numbering: the targets' ids, which are chosen when the first result is due.
        empty_shots: those in which nothing is kept.
    """

    count: int = 0
    shot: HintedShot | None = None
    numbering: TargetIds | None = None
    empty_shots: list[int] = field(default_factory=list)


class WalkedBack(NamedTuple):
    """What walks from later frames found in a batch: the `drawn` targets with their `nearness`, and the `bridged`."""

    drawn: tuple[Claims, Tensor] | None
    bridged: Claims | None


NOT_WALKED = WalkedBack(None, None)


def _stored(claims: Claims) -> list[Tensor]:
    return [claims.chance.half(), claims.targets.int()]


def _restored(stored: Sequence[Tensor]) -> Claims:
    return Claims(stored[0].float(), stored[1].long())


def _presence(shot: HintedShot, found: list[int], frames: range) -> np.ndarray:
    seen = []
    for index, own in enumerate(shot.waiting):
        if own.start < frames.stop and frames.start < own.stop:
            _, saliency, ids, _ = shot.held[index]
            rows = slice(max(frames.start - own.start, 0), frames.stop - own.start)
            seen.append((torch.isin(ids[rows], ids.new_tensor(found)) & (saliency[rows] > 0.5)).flatten(1).any(1))
    return torch.cat(seen).numpy(force=True)


def _batch(shot: HintedShot, index: int) -> SegmentedFrames:
    frames, saliency, ids, flow = shot.held[index]
    return SegmentedFrames(frames, saliency, ids, flow, shot.number)


class HintProcessor(Stage):
    """Keep, add and drop what hints name, each within its own shot.

    A point or a box on a found object picks that object's id. Anything else is followed along the flow, or by `sam`.
    Batches wait in a `Spool` until the last hint's frame or a cut.

    Args:
        hints: of which one at least has a frame. Those without one are left to the caller.
        size: the height and width of the frames that they speak of.
        sam: outlines and follows what is kept, and what is not found.

    Attributes:
        short_side: the working size that it wants, or None if the model's serves.
        keeps: whether only what the hints name is returned.
        redraws: whether `sam` draws all that is returned, so that the model's own refinement has no say.
    """

    SAM_SIDE = 480

    def __init__(self, hints: Sequence[Hint], size: Sequence[int], sam: Follower | None = None) -> None:
        super().__init__()
        self.hints, self.size = list(hints), (size[0], size[1])
        self.by_frame: dict[int, list[Hint]] = defaultdict(list)
        for hint in hints:
            if hint.frame is not None:
                self.by_frame[int(hint.frame)].append(hint)
        self.targets = number_targets([hint for hint in hints if hint.frame is not None])
        self.follower = sam or FlowPropagator()
        self.short_side = None if sam is None else self.SAM_SIDE
        self.keeps = any(hint.keeps for hint in hints)
        self.redraws = self.keeps and sam is not None

    def marks(self, batch: SegmentedFrames, frames: range) -> list[Mark]:
        """Read the hints on a `batch` of these `frames`."""
        hinted = [number for number in sorted(self.by_frame) if number in frames]
        if not hinted:
            return []
        if (kept := unignored(self.hints, self.size, batch.frames.device)) is not None:
            kept = resize(kept[None, None].float(), *batch.ids.shape[1:])[0, 0] > 0
        marking = Marking(self.targets, self.size, self.follower.outline, self.redraws)
        with self.running():
            return [
                marking(self.by_frame[number], SegmentedFrame.of(batch, number - frames.start), kept)
                for number in hinted
            ]

    def followed(self, walk: Walk, batch: SegmentedFrames, frames: range) -> tuple[Claims, Tensor]:
        with self.running():
            return follow(self.follower, walk, batch, frames, len(self.targets))

    def bridges(self, shot: HintedShot, backwards: bool) -> list[Bridge]:
        picks = {target: mark.hints[target] for mark in shot.marks for target in mark.picks.values()}
        drawn = {target for mark in shot.marks for target in mark.drawn}
        own = ((target, hint) for target, hint in picks.items() if hint.keeps and target not in drawn)
        return [Bridge(self.follower, target, hint, backwards) for target, hint in own]

    def bridged(self, bridges: list[Bridge], batch: SegmentedFrames, targets: Tensor) -> Claims:
        """Return `(n, h, w)` claims for the frames that miss a kept object. `targets` is as `picked` gives it."""
        claims = Claims(torch.zeros_like(batch.saliency), torch.zeros_like(targets))
        with self.running():
            for bridge in bridges:
                for row, chance in bridge(batch, targets):
                    claims.targets[row].masked_fill_(chance > claims.chance[row], bridge.target)
                    claims.chance[row].clamp_(min=chance)
        return claims

    def forward(
        self,
        shot: HintedShot,
        numbering: TargetIds,
        batch: SegmentedFrames,
        frames: range,
        later: WalkedBack = NOT_WALKED,
    ) -> tuple[Tensor, Tensor]:
        """Return a batch's new saliency and ids. `later` is what the walks back from later frames found in it."""
        assert shot.schedule is not None and shot.walk is not None
        saliency, ids, reserved = batch.saliency, batch.ids, numbering.reserved
        target_ids = send(np.array(numbering.ids, np.int32), ids.device)
        if reserved:
            ids = torch.where(ids >= reserved.start, ids + len(reserved), ids)
        if shot.schedule.picks:
            targets = picked(shot.schedule.picks, frames, batch.ids)
            saliency, ids = with_picks(saliency, ids, targets, target_ids, self.keeps)
            if later.bridged is not None:
                saliency, ids = with_drawn(saliency, ids, later.bridged, target_ids)
            if shot.bridges:
                saliency, ids = with_drawn(saliency, ids, self.bridged(shot.bridges, batch, targets), target_ids)
        elif self.keeps:
            saliency, ids = torch.zeros_like(saliency), torch.zeros_like(ids)
        if shot.walk.tenures:
            claims, near = self.followed(shot.walk, batch, frames)
            if later.drawn is not None:
                claims = merged(claims, near, *later.drawn)
            drawn = {numbering.ids[tenure.target] for tenure in shot.walk.tenures}
            if 0 in drawn:
                saliency, ids = without_dropped(saliency, ids, claims, target_ids)
            if any(drawn):
                saliency, ids = with_drawn(saliency, ids, claims, target_ids)
        for number, absences in shot.absences.items():
            absences.add(ids * (saliency > 0.5), number, frames)
        return saliency, ids

    def walked_back(self, shot: HintedShot, walk: Walk) -> Iterator[WalkedBack]:
        """Walk back from the last hint, and then yield what that found in each batch that waited, from the first on."""
        assert shot.schedule is not None
        bridges = self.bridges(shot, backwards=True)
        seeded = max((tenure.frame for tenure in walk.tenures), default=0)
        last = shot.marks[-1].frame if bridges else seeded
        count = sum(frames.start <= last for frames in shot.waiting) if last > shot.waiting[0].start else 0
        drawn, bridged = Spool(), Spool()
        for index in reversed(range(count)):
            batch, frames = _batch(shot, index), shot.waiting[index]
            if walk.tenures:
                claims, near = self.followed(walk, batch, frames)
                drawn.append([*_stored(claims), near])
            if bridges:
                bridged.append(_stored(self.bridged(bridges, batch, picked(shot.schedule.picks, frames, batch.ids))))
        for index in reversed(range(count)):
            own = drawn[index] if walk.tenures else None
            yield WalkedBack((_restored(own), own[2]) if own else None, _restored(bridged[index]) if bridges else None)
        yield from [NOT_WALKED] * (len(shot.waiting) - count)

    def released(self, state: HintProcessorState, shot: HintedShot) -> Iterator[tuple[Tensor, Tensor]]:
        """End a shot's wait, and yield the results of its batches so far."""
        if state.numbering is None:
            state.numbering = choose_ids(self.targets, int(shot.held[-1][2].max()))
        if self.keeps and all(hint.drops for mark in shot.marks for hint in mark.hints.values()):
            state.empty_shots.append(shot.number)
        shot.schedule = HintSchedule.of(shot.marks, partial(_presence, shot))
        marks = {mark.frame: mark for mark in shot.marks}
        shot.walk = Walk(marks, shot.schedule.forwards, backwards=False)
        shot.bridges = self.bridges(shot, backwards=False)
        kept = ((state.numbering.ids[target], hint) for mark in shot.marks for target, hint in mark.hints.items())
        shot.absences = {number: Absences(hint) for number, hint in kept if hint.keeps}
        for index, later in enumerate(self.walked_back(shot, Walk(marks, shot.schedule.backwards, backwards=True))):
            yield self(shot, state.numbering, _batch(shot, index), shot.waiting[index], later)
        shot.waiting, shot.held = [], Spool()

    def report_absences(self, shot: HintedShot, end: int) -> None:
        for absences in shot.absences.values():
            absences.report(end)

    def ended(self, state: HintProcessorState, shot: HintedShot, end: int) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the results that still wait in a shot, which stops before the frame `end`."""
        if shot.waiting:
            yield from self.released(state, shot)
        self.report_absences(shot, end)

    def conclude(self, state: HintProcessorState) -> None:
        """Raise if the clip has ended before a hint's frame, and warn of shots that are left empty."""
        for hint in self.hints:
            hint.check_length(state.count)
        if state.shot is not None:
            self.report_absences(state.shot, state.count)
        if state.empty_shots and state.shot is not None and state.shot.number > 0:
            shots = f"shot{'s' * (len(state.empty_shots) > 1)} {', '.join(map(str, state.empty_shots))}"
            warn(
                f"keeping leaves {shots} empty, counted from 0, since a hint holds in its own shot alone; "
                "to leave all else as it was found, use --add, or add=True"
            )

    def step(
        self, state: HintProcessorState | None, batch: SegmentedFrames | None
    ) -> tuple[HintProcessorState, Iterable[tuple[Tensor, Tensor]]]:
        """Take the next batch, or None after the last.

        Returns the state, and the new saliency and ids of each batch that is due, in order. Those are computed as they
        are read, so read them all before the next step. A pixel that no hint touches keeps its values exactly.
        """
        state = state or HintProcessorState()
        if batch is None:
            self.conclude(state)
            return state, ()
        due: list[Iterable[tuple[Tensor, Tensor]]] = []
        if state.shot is None or state.shot.number != batch.shot:
            if state.shot is not None:
                due.append(self.ended(state, state.shot, state.count))
            state.shot = HintedShot(batch.shot)
        shot, frames = state.shot, range(state.count, state.count + len(batch.frames))
        state.count, batch = frames.stop, batch._replace(flow=batch.flow.half())
        if shot.schedule is not None and state.numbering is not None:
            return state, [self(shot, state.numbering, batch, frames)]
        shot.marks += self.marks(batch, frames)
        shot.waiting.append(frames)
        shot.held.append(batch[:4])
        if state.count > max(self.by_frame):
            due.append(self.released(state, shot))
        return state, chain(*due)
