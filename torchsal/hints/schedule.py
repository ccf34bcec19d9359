"""Which hint holds on which frames of a shot."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..runtime.transfer import send
from .hint import report_split
from .marks import Mark

ENDLESS = 2**62

Presence = Callable[[list[int], range], np.ndarray]
"""Takes found ids and frames. Returns for each frame whether any of those objects is seen in it."""


class Tenure(NamedTuple):
    """The frames from `start` to `stop` on which the hint on `frame` holds for a `target`, or for a found id of it."""

    target: int
    found: int
    frame: int
    start: int
    stop: int


def _handover(between: range, merits: np.ndarray | None = None) -> int:
    """Return the first frame of the later of two hints: of those with the greatest `merits`, the nearest to half way.

    `between` has the frames after the earlier hint, up to and with the later one's.
    """
    frames = np.array(between) if merits is None else np.array(between)[merits == merits.max()]
    return int(frames[np.abs(frames - (between.start - 1 + between[-1]) // 2 - 1).argmin()])


def _cuts(target: int, marks: list[Mark], presence: Presence) -> list[int]:
    """Return the frames at which each of a target's `marks` takes over. Picks leave as few frames empty as may be."""
    cuts = []
    for earlier, later in pairwise(marks):
        between, merits = range(earlier.frame + 1, later.frame + 1), None
        if target not in earlier.drawn | later.drawn:
            before, after = (
                presence([found for found, own in mark.picks.items() if own == target], between).astype(int)
                for mark in (earlier, later)
            )
            merits = np.cumsum(before - after) - (before - after)
        cuts.append(_handover(between, merits))
    return [0, *cuts, ENDLESS]


def _settled(rivals: list[Tenure], marks: dict[int, Mark], presence: Presence) -> list[Tenure]:
    """Divide the frames among the picks of one found id, where it is not seen if that can be."""
    rivals = sorted(rivals, key=lambda tenure: tenure.frame)
    for index in range(1, len(rivals)):
        earlier, later = rivals[index - 1 : index + 1]
        if earlier.stop <= later.start:
            continue
        first, second = (marks[one.frame].hints[one.target] for one in (earlier, later))
        if not (first.drops and second.drops):
            report_split(first, second)
        between = range(earlier.frame + 1, later.frame + 1)
        cut = _handover(between, ~presence([later.found], between))
        rivals[index - 1] = earlier._replace(stop=min(cut, earlier.stop))
        rivals[index] = later._replace(start=max(cut, later.start))
    return rivals


class HintSchedule(NamedTuple):
    """The tenures of a shot's `picks`, and of its seeds when they are followed `forwards` and `backwards`."""

    picks: list[Tenure]
    forwards: list[Tenure]
    backwards: list[Tenure]

    @staticmethod
    def of(marks: Sequence[Mark], presence: Presence) -> "HintSchedule":
        """Take a shot's `marks` in order. Of two for one target, the nearer holds."""
        by_target, by_found, spans = defaultdict(list), defaultdict(list), {}
        for mark in marks:
            for target in mark.hints:
                by_target[target].append(mark)
        for target, own in by_target.items():
            for mark, span in zip(own, pairwise(_cuts(target, own, presence)), strict=True):
                spans[target, mark.frame] = span
        drawn = []
        for mark in marks:
            drawn += [Tenure(target, 0, mark.frame, *spans[target, mark.frame]) for target in mark.drawn]
            for found, target in mark.picks.items():
                by_found[found].append(Tenure(target, found, mark.frame, *spans[target, mark.frame]))
        by_frame = {mark.frame: mark for mark in marks}
        return HintSchedule(
            [tenure for rivals in by_found.values() for tenure in _settled(rivals, by_frame, presence)],
            [tenure._replace(start=tenure.frame) for tenure in drawn],
            [tenure._replace(stop=tenure.frame) for tenure in drawn],
        )


def _rows(tenure: Tenure, frames: range) -> slice:
    return slice(*(min(max(edge - frames.start, 0), len(frames)) for edge in (tenure.start, tenure.stop)))


def picked(picks: list[Tenure], frames: range, ids: Tensor) -> Tensor:
    """Return the target that has picked each pixel of the `frames`' `(n, h, w)` found `ids`, or 0."""
    beyond = max(tenure.found for tenure in picks) + 1
    table = np.zeros((len(frames), beyond + 1), np.int64)
    for tenure in picks:
        table[_rows(tenure, frames), tenure.found] = tenure.target
    return send(table, ids.device).gather(1, ids.flatten(1).long().clamp_(max=beyond)).view(ids.shape)


def nearness(tenures: list[Tenure], frames: range, targets: int, device: torch.device) -> Tensor:
    """Return `(n, targets + 1)`: 1 on a target's hinted frame, less farther from it, and 0 where it does not hold."""
    table = np.zeros((len(frames), targets + 1), np.float32)
    for tenure in tenures:
        rows = _rows(tenure, frames)
        table[rows, tenure.target] = 1 / (1 + np.abs(np.array(frames[rows]) - tenure.frame))
    return send(table, device)
