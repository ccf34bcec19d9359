"""What hints name: targets and their ids, and on each frame selections of detected objects and seeds to propagate."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain, count
from typing import NamedTuple

import torch
from torch import Tensor

from ..ops import resize
from ..ops.grids import pixel_grid
from ..result import mask_boxes
from .frames import FloatFrames, TargetMaps
from .hint import Hint, report_split

WITHIN_BOX = 0.7  # A box names a detected object only if it holds more than this share of the object.
FILLS_BOX = 0.5  # A box names detected objects only if the box around those is more than this share of it.
MAX_PALETTE_ID = 254  # The highest id that a palette PNG holds.
HEADROOM = 2  # New ids leave room for this many times the objects that have been detected so far.


def number_targets(hints: Sequence[Hint]) -> dict[Hint, int]:
    """Number what `hints` name from 1: each id, what is dropped on each frame, and each addition without an id."""
    numbers: dict[object, int] = {}
    keys = [("dropped", hint.frame) if hint.drops else hint if hint.id is None else int(hint.id) for hint in hints]
    return {hint: numbers.setdefault(key, len(numbers) + 1) for hint, key in zip(hints, keys, strict=True)}


class TargetIds(NamedTuple):
    """`ids` has each target's id, after a 0 for none. Those of new objects are `reserved`: detected ids skip them."""

    ids: list[int]
    reserved: range


def choose_ids(targets: dict[Hint, int], highest_detected: int) -> TargetIds:
    """Give new objects the ids from 254 down, or from 999, 9999 and so on if detected ids may get that far."""
    asked = {target: hint.id for hint, target in targets.items()}
    new_count = sum(number is None for number in asked.values())
    needed = max(HEADROOM * highest_detected, *(number or 0 for number in asked.values())) + new_count
    top = next(top for top in chain([MAX_PALETTE_ID], (10**digits - 1 for digits in count(3))) if top >= needed)
    free = count(top, -1)
    ids = [next(free) if asked[target] is None else int(asked[target] or 0) for target in sorted(asked)]
    return TargetIds([0, *ids], range(top - new_count + 1, top + 1))


class PromptedFrame(NamedTuple):
    """What the hints of one frame mean.

    Attributes:
        frame: the frame's number in the clip.
        hints: a hint for each target that is named here.
        selections: the target of each detected id that is selected.
        seeded: the targets that have a part in `seeds`.
        seeds: `(h, w)` maps of those parts, if there are any.
    """

    frame: int
    hints: dict[int, Hint]
    selections: dict[int, int]
    seeded: set[int]
    seeds: TargetMaps | None


def _named_ids(hint: Hint, region: Tensor, ids: Tensor, masked_ids: Tensor) -> list[int]:
    """Return the `(h, w)` `ids` that a point or a box with the bool `region` names. `masked_ids` are 0 off the mask.

    What is added to an object is not that object itself, so a box around both, or a point beside it, names none.
    """
    added_to = hint.id if hint.add else None
    if hint.point is not None:
        hit, beside = int(masked_ids[region].max()), int(ids[region].max())
        hit = hit or (0 if beside == added_to else beside)
        return [hit] if hit and (masked_ids == hit).any() else []
    areas = masked_ids.flatten().bincount()
    held = (masked_ids[region].bincount(minlength=len(areas)) > WITHIN_BOX * areas)[1:].nonzero()[:, 0] + 1
    x1, y1, x2, y2 = mask_boxes((torch.isin(masked_ids, held) & region)[None])[0]
    return held.tolist() if held.tolist() != [added_to] and (x2 - x1) * (y2 - y1) > FILLS_BOX * region.sum() else []


class _SeedCanvas:
    """Gathers seeds. Where those of different targets overlap, the nearer hint has the pixels."""

    def __init__(self, frame: FloatFrames) -> None:
        self.grid = pixel_grid(frame.images)[0]
        self.probability = torch.zeros_like(self.grid[0])
        self.targets = torch.zeros_like(self.probability, dtype=torch.long)
        self.distance = torch.full_like(self.probability, torch.inf)

    def overlapping_target(self, seed: Tensor, target: int) -> int:
        """Return another target that has most of `seed`, or most of which lies in it, or else 0."""
        others, inside = self.targets * (self.probability > 0.5) * (self.targets != target), seed > 0.5
        areas = others.flatten().bincount()
        shared = others[inside].bincount(minlength=len(areas)) / areas.clamp(max=inside.sum()).clamp(min=1)
        shared[0] = 0.5
        return int(shared.argmax())

    def add(self, seed: Tensor, target: int, region: Tensor) -> None:
        centre = (self.grid * region).sum([1, 2], keepdim=True) / region.sum()
        distance = torch.hypot(*(self.grid - centre)).masked_fill(seed < 0.5, torch.inf)
        wins = (distance < self.distance) | (self.distance.isinf() & (seed > self.probability))
        self.targets = self.targets.masked_fill(wins, target)
        self.probability, self.distance = torch.maximum(self.probability, seed), torch.minimum(self.distance, distance)


class PromptReader(NamedTuple):
    """Reads hints.

    Attributes:
        targets: the number of each hint's target.
        size: the height and width of the frames that the hints refer to.
        segment: `Propagator.segment`, which gives the seed of a point or a box that selects nothing.
        replaces_refinement: whether a detected object that is kept gets such a seed too, and is not selected.
    """

    targets: dict[Hint, int]
    size: tuple[int, int]
    segment: Callable[[Hint, FloatFrames, Tensor, Tensor | None], Tensor]
    replaces_refinement: bool

    def region(self, hint: Hint, frame: FloatFrames) -> Tensor:
        """Return the hint's own pixels as an `(h, w)` map that reaches 1."""
        region = resize(hint.region(*self.size, frame.ids.device)[None, None].float(), *frame.ids.shape[2:])[0, 0]
        return region / region.max()

    def read(self, hints: list[Hint], frame: FloatFrames, unignored: Tensor | None) -> PromptedFrame:
        """Take all `hints` of one frame, and the `(h, w)` part of it that is not ignored, if any is."""
        ids, masked_ids = frame.ids[0, 0], (frame.ids * (frame.saliency > 0.5))[0, 0]
        named = {
            hint: _named_ids(hint, self.region(hint, frame) > 0.5, ids, masked_ids) if hint.mask is None else []
            for hint in hints
        }
        targets_by_id = defaultdict(set)
        for hint, object_ids in named.items():
            for object_id in object_ids:
                targets_by_id[object_id].add(self.targets[hint])

        canvas, selections, seeded = _SeedCanvas(frame), dict[int, int](), dict[int, Hint]()
        for hint, object_ids in named.items():
            target, is_shared = self.targets[hint], any(len(targets_by_id[number]) > 1 for number in object_ids)
            if object_ids and not is_shared and not (self.replaces_refinement and hint.keeps):
                selections |= dict.fromkeys(object_ids, target)
                continue
            seed = region = self.region(hint, frame)
            if hint.mask is None:
                detected = torch.isin(masked_ids, ids.new_tensor(object_ids)).float() if object_ids else None
                if detected is not None and not self.replaces_refinement:
                    seed = detected
                else:
                    seed = self.segment(hint, frame, region, None if is_shared else detected)
            if hint.box and not (seed > 0.5).any():
                seed = region
                if not masked_ids[region > 0.5].any():
                    hint.report_empty_box()
            if not (seed > 0.5).any():
                hint.report_miss()
                continue
            if unignored is not None:
                hint.check_unignored(seed > 0.5, unignored)
            if hint.mask is None and (other := canvas.overlapping_target(seed, target)):
                report_split(seeded[other], hint)
            canvas.add(seed, target, region)
            seeded[target] = hint
        hit = {*seeded, *selections.values()}
        by_target = {self.targets[hint]: hint for hint in hints if self.targets[hint] in hit}
        seeds = TargetMaps(canvas.probability, canvas.targets) if seeded else None
        return PromptedFrame(hints[0].frame or 0, by_target, selections, set(seeded), seeds)
