"""Walking through a shot, in either direction, with the targets that hints have drawn."""

from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from .frames import Claims, Segmented, View
from .hint import Hint, report_split
from .marks import Mark
from .schedule import Tenure, nearness

SAME = 0.7  # A followed target is the object that another hint names if they share this much of each.


class Follower(Protocol):
    """Follows targets from frame to frame. It has them in `L` layers, and its claims are `(L, h, w)`."""

    def outline(self, hint: Hint, view: View, region: Tensor, found: Tensor | None) -> Tensor:
        """See `Outliner`."""

    def seed(self, memory: Any, view: View, mark: Mark, drawn: list[int]) -> tuple[Any, Claims]:
        """Start afresh on the targets of `mark`. `drawn` are all of the shot, and `memory` is None at first."""

    def advance(self, memory: Any, view: View) -> tuple[Any, Claims]:
        """Move on to the next frame of the walk."""


@dataclass
class Walk:
    """A walk through a shot with these `marks`, by their frames, for the targets that have `tenures`."""

    marks: dict[int, Mark]
    tenures: list[Tenure]
    backwards: bool
    memory: Any = None


def _report_splits(walk: Walk, claims: Claims, mark: Mark, view: View) -> None:
    """Warn of each target that arrives on what `mark` names as another."""
    chance, layer = claims.chance.max(0)
    arrived = claims.targets.gather(0, layer[None])[0] * (chance > 0.5)
    named = torch.zeros_like(arrived)
    for found, target in mark.picks.items():
        named.masked_fill_(((view.ids == found) & (view.saliency > 0.5))[0, 0], target)
    if mark.seeds is not None:
        named = torch.where(mark.seeds.chance > 0.5, mark.seeds.targets, named)
    pairs, shared = (
        torch.stack([arrived, named]).flatten(1)[:, (arrived * named > 0).flatten()].unique(True, False, True, 1)
    )
    larger = torch.maximum(arrived.flatten().bincount()[pairs[0]], named.flatten().bincount()[pairs[1]])
    for old, new in pairs[:, shared > SAME * larger].T.tolist():
        first, second = next(one.hints[old] for one in walk.marks.values() if old in one.drawn), mark.hints[new]
        is_told = walk.backwards and new in mark.drawn  # By the walk the other way.
        if old not in mark.hints and not is_told and not (first.drops and second.drops):
            report_split(first, second)


def follow(follower: Follower, walk: Walk, batch: Segmented, frames: range, targets: int) -> tuple[Claims, Tensor]:
    """Walk through a `batch` of these `frames`. Returns `(n, h, w)` claims, and the `nearness` of their hints."""
    near = nearness(walk.tenures, frames, targets, batch.frames.device)
    holds, drawn = near.sign(), sorted({tenure.target for tenure in walk.tenures})
    chance = torch.zeros_like(batch.saliency, dtype=torch.float32)
    owners = torch.zeros_like(batch.ids, dtype=torch.long)
    for row in range(len(frames))[:: -1 if walk.backwards else 1]:
        mark = walk.marks.get(frames[row])
        if walk.memory is None and (mark is None or mark.seeds is None):
            continue
        view = View.of(batch, row, walk.backwards)
        if walk.memory is not None:
            walk.memory, claims = follower.advance(walk.memory, view)
            if mark is not None:
                _report_splits(walk, claims, mark, view)
        if mark is not None:
            walk.memory, claims = follower.seed(walk.memory, view, mark, drawn)
        held = claims.chance * holds[row].take(claims.targets)
        if len(held) == 1:
            chance[row], owners[row] = held[0], claims.targets[0]
        else:
            chance[row], layer = held.max(0)
            owners[row] = claims.targets.gather(0, layer[None])[0]
    return Claims(chance, owners), near


def merged(first: Claims, first_near: Tensor, second: Claims, second_near: Tensor) -> Claims:
    """Join what two walks claim. Where both are sure, the nearer hint holds."""
    one, other = (
        torch.where(
            claims.chance > 0.5, 1 + near.gather(1, claims.targets.flatten(1)).view_as(claims.chance), claims.chance
        )
        for claims, near in ((first, first_near), (second, second_near))
    )
    return Claims(*(torch.where(one >= other, own, others) for own, others in zip(first, second, strict=True)))
