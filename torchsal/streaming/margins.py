"""Where a part's objects are just before and after it, so that a crossing at its very start or end is counted."""

from collections.abc import Sequence

import torch
from torch import nn

from ..objects.finder import ObjectFinder
from ..ops import resize
from ..result import ObjectTable
from ..vision.boxes import box_ious
from ..vision.estimates import Estimate, can_join, concatenate

SAME_OBJECT = 0.5  # The IoU from which two boxes in one frame are of one object.


def objects_beyond(
    model: nn.Module, size: Sequence[int], estimates: list[Estimate], within: ObjectTable, is_before: bool
) -> ObjectTable | None:
    """Return the objects of a part's first or last frame, as the frames beyond that end show them.

    Args:
        size: the height and width of the frames.
        estimates: of the frame at that end and of those beyond it, in the order of time.
        within: the objects of the part's batch at that end. The result has these ids.
        is_before: whether that end is the part's start.
    """
    at_end = ObjectTable(*(field[0 if is_before else -1] for field in within))
    nearest = estimates[-1 if is_before else 0]
    usable = [span for span in estimates if span.shot == nearest.shot and not span.blank and can_join(span, nearest)]
    if nearest.blank or sum(span.length for span in usable) < 2 or not at_end.areas.any():
        return None
    finder = ObjectFinder(model, [], size, at_end.ids.device)
    tables = []
    for batch in finder.step(finder.start(), concatenate(usable), last=True)[1]:
        if batch.saliency is None or batch.id_maps is None or not batch.id_maps.unique_ids:
            return None
        masks = resize(batch.saliency[:, None], size[0], size[1])[:, 0] > 0.5
        tables.append(finder.instance_masks(batch.id_maps, batch.saliency, masks)[1])
    seen = ObjectTable(*map(torch.cat, zip(*tables, strict=True)))
    overlaps, columns = box_ious(at_end.boxes[:, None], seen.boxes[-1 if is_before else 0]).max(1)
    _, boxes, areas, confidence = (field[slice(-1) if is_before else slice(1, None), columns] for field in seen)
    return ObjectTable(at_end.ids.expand(len(boxes), -1), boxes, areas * (overlaps > SAME_OBJECT), confidence)
