"""Walking through a shot, in either direction, with the targets that hints have drawn."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import torch
from torch import Tensor

from .frames import Claims, SegmentedFrame, SegmentedFrames
from .hint import Hint, report_split
from .marks import Mark
from .schedule import Tenure, nearness

CHUNK = 8  # Frames that are prepared at once.
SAME = 0.7  # A followed target is the object that another hint names if they share this much of each.


class Follower(Protocol):
    """Follows targets from frame to frame. It has them in `L` layers, and its claims are `(1, L, h, w)`."""

    def outline(self, hint: Hint, view: SegmentedFrame, region: Tensor, found: Tensor | None) -> Tensor:
        """See `Outliner`."""

    def prepare(self, view: SegmentedFrame) -> Sequence[Any]:
        """Return what `seed` and `advance` take of each frame."""

    def seed(self, memory: Any, frame: Any, mark: Mark, drawn: list[int]) -> tuple[Any, Claims]:
        """Start afresh on the targets of `mark`. `drawn` are all of the shot, and `memory` is None at first."""

    def advance(self, memory: Any, frame: Any) -> tuple[Any, Claims]:
        """Move on to the next frame of the walk."""


@runtime_checkable
class OffersPropagator(Protocol):
    """A stage of a model that can follow hints better than the flow does."""

    def propagator(self, size: tuple[int, int]) -> Follower:
        """Return a follower for hints on frames of this height and width."""


@dataclass
class Walk:
    """A walk through a shot with these `marks`, by their frames, for the targets that have `tenures`."""

    marks: dict[int, Mark]
    tenures: list[Tenure]
    backwards: bool
    memory: Any = None


def _report_splits(walk: Walk, claims: Claims, mark: Mark, view: SegmentedFrame) -> None:
    """Warn of each target that arrives on what `mark` names as another."""
    arrived = (claims.targets * (claims.chance > 0.5))[0, 0]
    named = torch.zeros_like(arrived)
    for found, target in mark.picks.items():
        named.masked_fill_(((view.ids == found) & (view.saliency > 0.5))[0, 0], target)
    if mark.seeds is not None:
        named = torch.where(mark.seeds.chance > 0.5, mark.seeds.targets, named)
    both = torch.stack([arrived, named])[:, (arrived > 0) & (named > 0)]
    if both.numel() == 0:
        return
    pairs, shared = both.unique(return_counts=True, dim=1)
    larger = torch.maximum(arrived.flatten().bincount()[pairs[0]], named.flatten().bincount()[pairs[1]])
    for old, new in pairs[:, shared > SAME * larger].T.tolist():
        first, second = next(one.hints[old] for one in walk.marks.values() if old in one.drawn), mark.hints[new]
        is_told = walk.backwards and new in mark.drawn  # By the walk the other way.
        if old not in mark.hints and not is_told and not (first.drops and second.drops):
            report_split(first, second)


def _prepared(follower: Follower, batch: SegmentedFrames, rows: range, backwards: bool) -> Iterator[tuple[int, Any]]:
    """Yield each of `rows` with its prepared frame, in the walk's order."""
    order = -1 if backwards else 1
    for start in rows[::CHUNK][::order]:
        frames = follower.prepare(SegmentedFrame.of(batch, start, min(CHUNK, rows.stop - start), backwards))
        yield from list(enumerate(frames, start))[::order]


def _strongest(claims: Claims) -> Claims:
    """Reduce `(1, L, h, w)` claims to one layer."""
    if claims.chance.shape[1] == 1:
        return claims
    chance, layer = claims.chance.max(1, keepdim=True)
    return Claims(chance, claims.targets.gather(1, layer))


def follow(
    follower: Follower, walk: Walk, batch: SegmentedFrames, frames: range, targets: int
) -> tuple[Claims, Tensor]:
    """Walk through a `batch` of these `frames`. Returns `(n, h, w)` claims, and the `nearness` of their hints."""
    near = nearness(walk.tenures, frames, targets, batch.frames.device)
    holds, drawn = near.sign().unbind(), sorted({tenure.target for tenure in walk.tenures})
    seeded = [tenure.frame - frames.start for tenure in walk.tenures]
    rows = range(len(frames))
    rows = rows[: max(0, max(seeded) + 1)] if walk.backwards else rows[max(0, min(seeded)) :]
    nothing = torch.zeros_like(batch.ids[:1, None])
    found = [Claims(nothing.float(), nothing.long())] * len(frames)
    for row, frame in _prepared(follower, batch, rows, walk.backwards):
        mark = walk.marks.get(frames[row])
        if walk.memory is not None:
            walk.memory, claims = follower.advance(walk.memory, frame)
            if mark is not None:
                _report_splits(walk, _strongest(claims), mark, SegmentedFrame.of(batch, row))
        if mark is not None:
            walk.memory, claims = follower.seed(walk.memory, frame, mark, drawn)
        found[row] = _strongest(claims._replace(chance=claims.chance * holds[row].take(claims.targets)))
    return Claims(*(torch.cat(maps)[:, 0] for maps in zip(*found, strict=True))), near


def merged(first: Claims, first_near: Tensor, second: Claims, second_near: Tensor) -> Claims:
    """Join what two walks claim. Where both are sure, the nearer hint holds."""
    one, other = (
        torch.where(
            claims.chance > 0.5, 1 + near.gather(1, claims.targets.flatten(1)).view_as(claims.chance), claims.chance
        )
        for claims, near in ((first, first_near), (second, second_near))
    )
    return Claims(*(torch.where(one >= other, own, others) for own, others in zip(first, second, strict=True)))
