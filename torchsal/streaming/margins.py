"""Where a part's objects are just before and after it, so that a crossing at its very start or end is counted."""

from collections.abc import Sequence

import torch
from torch import nn

from ..objects.finder import ObjectFinder
from ..ops import resize
from ..result import Seen
from ..vision.boxes import box_overlaps
from ..vision.estimates import Estimate, can_join, concatenated

SAME = 0.5  # The IoU from which two boxes in one frame are of one object.


def seen_beyond(
    model: nn.Module, size: Sequence[int], estimates: list[Estimate], within: Seen, is_before: bool
) -> Seen | None:
    """Return the objects of a part's first or last frame, as the frames beyond that show them.

    Args:
        model: the stream's.
        size: the height and width of the frames.
        estimates: of that frame and of those beyond it, in the order of time.
        within: what is seen in the part's batch that has that frame. The result has these ids.
        is_before: whether it is the first.
    """
    edge = Seen(*(field[0 if is_before else -1] for field in within))
    nearest = estimates[-1 if is_before else 0]
    own = [one for one in estimates if one.shot == nearest.shot and not one.blank and can_join(one, nearest)]
    if nearest.blank or sum(one.length for one in own) < 2 or not edge.areas.any():
        return None
    finder = ObjectFinder(model, [], size, edge.ids.device)
    rows = []
    for batch in finder.step(finder.start(), concatenated(own), last=True)[1]:
        if batch.saliency is None or batch.found is None or not batch.found.numbers:
            return None
        masks = resize(batch.saliency[:, None], size[0], size[1])[:, 0] > 0.5
        rows.append(finder.dividing(batch.found, batch.saliency, masks)[1])
    seen = Seen(*map(torch.cat, zip(*rows, strict=True)))
    overlaps, columns = box_overlaps(edge.boxes[:, None], seen.boxes[-1 if is_before else 0]).max(1)
    _, boxes, areas, confidence = (field[slice(-1) if is_before else slice(1, None), columns] for field in seen)
    return Seen(edge.ids.expand(len(boxes), -1), boxes, areas * (overlaps > SAME), confidence)
