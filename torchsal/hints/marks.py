"""What the hints of one frame mean."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from ..ops import resize
from ..ops.grids import pixel_grid
from ..result import mask_boxes
from .frames import Claims, SegmentedFrame
from .hint import Hint, report_split

WITHIN_BOX = 0.7  # A box names the found objects of which it holds this share,
FILLS_BOX = 0.5  # if their own box is this share of it.

Outliner = Callable[[Hint, SegmentedFrame, Tensor, Tensor | None], Tensor]
"""Takes a point or a box, its frame, its `(h, w)` pixels, and any found object that it alone names. Returns its map."""


class Mark(NamedTuple):
    """A hinted frame. A hint either picks found objects, whose ids say where they go, or draws what must be followed.

    Attributes:
        frame: its number in the clip.
        hints: a hint for each target that is named here.
        picks: the target of each found id that is picked.
        drawn: the targets that have a part in `seeds`.
        seeds: `(h, w)` maps of those parts, if there are any.
    """

    frame: int
    hints: dict[int, Hint]
    picks: dict[int, int]
    drawn: set[int]
    seeds: Claims | None


def _region(hint: Hint, size: tuple[int, int], view: SegmentedFrame) -> Tensor:
    """Return the hint's own pixels as an `(h, w)` map that reaches 1."""
    region = resize(hint.region(*size, view.frame.device)[None, None].float(), *view.frame.shape[2:])[0, 0]
    return region / region.max()


def _found_by(hint: Hint, marked: Tensor, view: SegmentedFrame, found: Tensor) -> list[int]:
    """Return the ids that a point or a box of `marked` pixels names. `found` has the ids on the mask alone.

    What is added to an object is not that object itself, so a box around both, or a point beside it, names none.
    """
    own = hint.id if hint.add else None
    if hint.point is not None:
        number, beside = int(found[marked].max()), int(view.ids[0, 0][marked].max())
        number = number or (0 if beside == own else beside)
        return [number] if number and (found == number).any() else []
    areas = found.flatten().bincount()
    held = (found[marked].bincount(minlength=len(areas)) > WITHIN_BOX * areas)[1:].nonzero()[:, 0] + 1
    x1, y1, x2, y2 = mask_boxes((torch.isin(found, held) & marked)[None])[0]
    return held.tolist() if held.tolist() != [own] and (x2 - x1) * (y2 - y1) > FILLS_BOX * marked.sum() else []


class _MarkCanvas:
    """Gathers seeds. Where those of different targets overlap, the nearer hint has the pixels."""

    def __init__(self, view: SegmentedFrame) -> None:
        self.grid = pixel_grid(view.frame)[0]
        self.chance = torch.zeros_like(self.grid[0])
        self.targets = torch.zeros_like(self.chance, dtype=torch.long)
        self.distance = torch.full_like(self.chance, torch.inf)

    def rival(self, seed: Tensor, target: int) -> int:
        """Return another target that has most of `seed`, or most of which lies in it, or else 0."""
        others, inside = self.targets * (self.chance > 0.5) * (self.targets != target), seed > 0.5
        areas = others.flatten().bincount()
        shared = others[inside].bincount(minlength=len(areas)) / areas.clamp(max=inside.sum()).clamp(min=1)
        shared[0] = 0.5
        return int(shared.argmax())

    def draw(self, seed: Tensor, target: int, region: Tensor) -> None:
        middle = (self.grid * region).sum([1, 2], keepdim=True) / region.sum()
        distance = torch.hypot(*(self.grid - middle)).masked_fill(seed < 0.5, torch.inf)
        wins = (distance < self.distance) | (self.distance.isinf() & (seed > self.chance))
        self.targets = self.targets.masked_fill(wins, target)
        self.chance, self.distance = torch.maximum(self.chance, seed), torch.minimum(self.distance, distance)


class Marking(NamedTuple):
    """Reads hints.

    Attributes:
        targets: the number of each hint's target.
        size: that of the frames that the hints speak of.
        outline: says what a point or a box names if it picks nothing.
        redraws: whether it also outlines found objects that are kept.
    """

    targets: dict[Hint, int]
    size: tuple[int, int]
    outline: Outliner
    redraws: bool

    def __call__(self, hints: list[Hint], view: SegmentedFrame, unignored: Tensor | None) -> Mark:
        """Take all `hints` of one frame, and the `(h, w)` part of it that is not ignored, if any is."""
        found = (view.ids * (view.saliency > 0.5))[0, 0]
        named = {
            hint: _found_by(hint, _region(hint, self.size, view) > 0.5, view, found) if hint.mask is None else []
            for hint in hints
        }
        claimants = defaultdict(set)
        for hint, numbers in named.items():
            for number in numbers:
                claimants[number].add(self.targets[hint])

        canvas, picks, drawn = _MarkCanvas(view), dict[int, int](), dict[int, Hint]()
        for hint, numbers in named.items():
            target, shared = self.targets[hint], any(len(claimants[number]) > 1 for number in numbers)
            if numbers and not shared and not (self.redraws and hint.keeps):
                picks |= dict.fromkeys(numbers, target)
                continue
            seed = region = _region(hint, self.size, view)
            if hint.mask is None:
                objects = torch.isin(found, found.new_tensor(numbers)).float() if numbers else None
                if objects is not None and not self.redraws:
                    seed = objects
                else:
                    seed = self.outline(hint, view, region, None if shared else objects)
            if hint.box and not (seed > 0.5).any():
                seed = region
                if not found[region > 0.5].any():
                    hint.report_bare_box()
            if not (seed > 0.5).any():
                hint.report_miss()
                continue
            if unignored is not None:
                hint.check_unignored(seed > 0.5, unignored)
            if hint.mask is None and (rival := canvas.rival(seed, target)):
                report_split(drawn[rival], hint)
            canvas.draw(seed, target, region)
            drawn[target] = hint
        hit = {*drawn, *picks.values()}
        present = {self.targets[hint]: hint for hint in hints if self.targets[hint] in hit}
        seeds = Claims(canvas.chance, canvas.targets) if drawn else None
        return Mark(hints[0].frame or 0, present, picks, set(drawn), seeds)
