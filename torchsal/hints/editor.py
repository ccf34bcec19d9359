"""Applying the hints of one shot to its batches, once all of those hints have been read."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..runtime.transfer import send
from ..vision.tensors import dilate_maps, ramp
from .absences import AbsenceLog
from .frames import SegmentedFrames, TargetMaps
from .gaps import GapFiller, fill_gaps
from .prompts import PromptedFrame, TargetIds
from .propagation import Propagator, SeedPropagation, merge_passes
from .schedule import Visibility, schedule_hints, selected_targets

MIN_PROBABILITY = 0.05  # A target's probability counts as 0 under this, and as 1 within this of 1.


def _add_rim(maps: Tensor) -> Tensor:
    """Grow maps by the 2 pixels that an id reaches around its object."""
    return dilate_maps(dilate_maps(maps))


def erase_targets(saliency: Tensor, ids: Tensor, maps: TargetMaps, target_ids: Tensor) -> tuple[Tensor, Tensor]:
    """Erase from `(n, h, w)` maps the propagated targets whose id in `target_ids` is 0, with their rims."""
    dropped = maps.probability * (target_ids[maps.targets] == 0)
    erased = _add_rim(dropped * (dropped > 0.5)) > 0
    return saliency.masked_fill(erased, 0), ids.masked_fill(erased, 0)


def draw_targets(saliency: Tensor, ids: Tensor, maps: TargetMaps, target_ids: Tensor) -> tuple[Tensor, Tensor]:
    """Draw the propagated targets whose id is not 0. Their soft rims leave other objects as they are."""
    new_ids = target_ids[maps.targets]
    probability = (ramp(maps.probability, MIN_PROBABILITY, 1 - MIN_PROBABILITY) * (new_ids > 0)).to(saliency.dtype)
    inside = new_ids * (probability > 0.5)
    drawn = torch.where(inside > 0, inside, _add_rim(inside) * (saliency <= 0.5))
    saliency = torch.where(drawn > 0, torch.maximum(saliency, probability), saliency)
    return saliency, torch.where((inside > 0) | (ids == 0), drawn, ids)


class BackwardMaps(NamedTuple):
    """What the pass backwards finds in a batch, in compact types: the `seeds` with their weights, and the `gaps`."""

    seeds: tuple[TargetMaps, Tensor] | None = None
    gaps: TargetMaps | None = None


class ShotEditor:
    """Edits a shot with these `prompts`. If it `keeps`, it leaves out all that they do not name.

    First `backward` takes the batches up to the frame `backward_start`, from the last to the first. Then `edit` takes
    every batch in order.
    """

    def __init__(
        self,
        propagator: Propagator,
        prompts: list[PromptedFrame],
        visibility: Visibility,
        numbering: TargetIds,
        keeps: bool,
    ) -> None:
        self.numbering, self.keeps = numbering, keeps
        self.selections, self.seeds = schedule_hints(prompts, visibility)
        by_frame, count = {prompt.frame: prompt for prompt in prompts}, len(numbering.ids) - 1
        after = [span._replace(start=span.frame) for span in self.seeds]
        before = [span._replace(stop=span.frame) for span in self.seeds]
        self.forward_seeds = SeedPropagation(propagator, by_frame, after, count, backwards=False)
        self.backward_seeds = SeedPropagation(propagator, by_frame, before, count, backwards=True)

        selected = {target: prompt.hints[target] for prompt in prompts for target in prompt.selections.values()}
        seeded = {span.target for span in self.seeds}
        filled = [(target, hint) for target, hint in selected.items() if hint.keeps and target not in seeded]
        self.forward_gaps = [GapFiller(propagator, target, hint, backwards=False) for target, hint in filled]
        self.backward_gaps = [GapFiller(propagator, target, hint, backwards=True) for target, hint in filled]
        self.backward_start = prompts[-1].frame if filled else max((span.frame for span in self.seeds), default=0)

        hints = ((numbering.ids[target], hint) for prompt in prompts for target, hint in prompt.hints.items())
        self.absences = {object_id: AbsenceLog(hint) for object_id, hint in hints if hint.keeps}

    def backward(self, batch: SegmentedFrames, frames: range) -> BackwardMaps:
        seeds = gaps = None
        if self.seeds:
            maps, weights = self.backward_seeds.propagate(batch, frames)
            seeds = maps.to(torch.half, torch.int), weights
        if self.backward_gaps:
            selected = selected_targets(self.selections, frames, batch.ids)
            gaps = fill_gaps(self.backward_gaps, batch, selected).to(torch.half, torch.int)
        return BackwardMaps(seeds, gaps)

    def edit(self, batch: SegmentedFrames, frames: range, backward: BackwardMaps) -> tuple[Tensor, Tensor]:
        """Return the new saliency and ids of a `batch` of these `frames`."""
        saliency, ids, reserved = batch.saliency, batch.ids, self.numbering.reserved
        target_ids = send(np.array(self.numbering.ids, np.int32), ids.device)
        if reserved:
            ids = torch.where(ids >= reserved.start, ids + len(reserved), ids)
        if self.selections:
            selected = selected_targets(self.selections, frames, batch.ids)
            new_ids = target_ids[selected]
            if self.keeps:
                saliency, ids = saliency * (new_ids > 0), new_ids
            else:
                is_selected = selected > 0
                saliency = saliency.masked_fill(is_selected & (new_ids == 0), 0)
                ids = torch.where(is_selected, new_ids, ids)
            if backward.gaps is not None:
                saliency, ids = draw_targets(saliency, ids, backward.gaps.to(torch.float, torch.long), target_ids)
            if self.forward_gaps:
                saliency, ids = draw_targets(saliency, ids, fill_gaps(self.forward_gaps, batch, selected), target_ids)
        elif self.keeps:
            saliency, ids = torch.zeros_like(saliency), torch.zeros_like(ids)
        if self.seeds:
            maps, weights = self.forward_seeds.propagate(batch, frames)
            if backward.seeds is not None:
                backward_maps, backward_weights = backward.seeds
                maps = merge_passes((maps, weights), (backward_maps.to(torch.float, torch.long), backward_weights))
            seeded_ids = {self.numbering.ids[span.target] for span in self.seeds}
            if 0 in seeded_ids:
                saliency, ids = erase_targets(saliency, ids, maps, target_ids)
            if any(seeded_ids):
                saliency, ids = draw_targets(saliency, ids, maps, target_ids)
        for object_id, log in self.absences.items():
            log.update(ids * (saliency > 0.5), object_id, frames)
        return saliency, ids
