"""From a model's drafts to its objects, with any hints."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from ..hints.hint import Hint, checked_hints, unignored
from ..ops import resize
from ..result import Objects, Result, Seen, mask_boxes
from ..runtime.pages import in_huge_pages
from ..vision.drafts import Draft, helping, with_copies
from ..vision.sam2 import SAM2
from .following import Following
from .labels import Dividing
from .naming import Named, Naming
from .steering import Steering
from .tracing import Tracing


def _resized(kept: Tensor, maps: Tensor) -> Tensor:
    return kept if kept.shape == maps.shape[1:] else resize(kept[None, None].float(), *maps.shape[1:])[0, 0] > 0


def _outside(draft: Draft, kept: Tensor, frames: Tensor) -> Result:
    """Finish `draft`, with nothing where the full-size `kept` is false."""
    result = draft.finish(frames)
    kept = _resized(kept, result.mask)
    mask = result.mask & kept
    unchanged = (mask == result.mask).flatten(1).all(1, keepdim=True)
    boxes = torch.where(unchanged, result.boxes, mask_boxes(mask).to(result.boxes))
    return Result(result.saliency * kept, mask, boxes, result.confidence * mask.flatten(1).any(1))


class Finding:
    """Names the objects in one clip's drafts.

    Args:
        model: whose choice of kernels holds, and whose SAM 2, if it has one, follows the hints.
        hints: checked against `size`.
        size: the height and width of the frames.
        device: the model's.
        delay: as in `Naming`.

    Attributes:
        kept: `(H, W)` bool, the part of the frames that is not ignored, if any is.
        steers: the other hints.
        copies: the short side that the drafts' `small` copies must have.
        refined: whether the model's refinement has any say. Where SAM follows the kept objects, it has none.
    """

    WORKING_SIDE = 240
    SAM_SIDE = 480

    def __init__(
        self, model: nn.Module, hints: list[Hint], size: Sequence[int], device: torch.device, delay: int
    ) -> None:
        self.size, self.steers = (size[0], size[1]), [hint for hint in hints if hint.frame is not None]
        self.kept = unignored(hints, size, device)
        self.naming, self.dividing = helping(model, Naming(delay)).to(device), helping(model, Dividing())
        sam = next((part for part in model.modules() if isinstance(part, SAM2)), None) if self.steers else None
        self.copies = getattr(model, "short_side", self.WORKING_SIDE) if sam is None else self.SAM_SIDE
        self.refined = sam is None or not any(hint.id for hint in hints)
        self.steering = None
        if self.steers:
            walker = Tracing().to(device) if sam is None else Following(sam)
            self.steering = helping(model, Steering(self.steers, self.size, walker))

    def ignoring(self, draft: Draft) -> Draft:
        return draft if self.kept is None or draft.blank else draft._replace(finish=partial(_outside, draft, self.kept))

    def check_kept(self, named: Named, number: int) -> None:
        """Raise if all that a box or a point keeps on the frame of this `number` turns out to be ignored."""
        for hint in self.steers:
            if hint.frame == number and self.kept is not None and named.labels and named.saliency is not None:
                found = (named.labels.firm_ids() == hint.id) & (named.saliency > 0.5)
                hint.check_unignored(found, _resized(self.kept, found))

    def named(self, drafts: Iterable[Draft]) -> Iterator[Named]:
        """Yield a whole clip's `drafts`, which have their copies, in batches of any length."""
        found = self.naming.each(map(self.ignoring, drafts))
        if self.steering is None:
            yield from found
            return
        count = 0
        for named in self.steering.each(found):
            self.check_kept(named, count)
            count += len(named.draft.anchors)
            yield named._replace(draft=self.ignoring(named.draft))
        checked_hints(self.steers, self.size, count)

    def finish(self, named: Named, frames: Tensor) -> tuple[Result, Tensor, Seen]:
        """Return the result for the full-size `frames`, their ids, and `Seen` as `Dividing` gives it."""
        with self.naming.running():
            result = named.draft.finish(frames)
        if named.labels is None or named.labels.numbers.shape[1] == 0:
            none = result.boxes[:, :0]
            nowhere = result.mask.new_zeros([], dtype=torch.int32).expand(result.mask.shape)
            seen = Seen(none.int(), none[..., None].expand(-1, -1, 4), none.long(), none)
            return result._replace(mask=result.mask if named.draft.blank else nowhere > 0), nowhere, seen
        ids, seen = self.dividing(named.labels, named.saliency, result.mask)
        return result._replace(mask=ids > 0), ids, seen

    def collect(self, drafts: Iterable[Draft], video: Tensor) -> Objects:
        """Return the objects of a `video` that is in memory."""

        def copied() -> Iterator[Draft]:
            start = 0
            for draft in drafts:
                stop = start + len(draft.anchors)
                with self.naming.running():
                    draft, start = with_copies(draft, video[start:stop], self.copies), stop
                yield draft

        ids, start, tables = in_huge_pages(video.new_empty(len(video), *self.size, dtype=torch.int32)), 0, []
        for named in self.named(copied()):
            stop = start + len(named.draft.anchors)
            _, ids[start:stop], seen = self.finish(named, video[start:stop])
            frames = torch.arange(start, stop, device=ids.device)[:, None].expand_as(seen.ids)
            tables.append([field.flatten(0, 1) for field in (frames, *seen)])
            start = stop
        columns = [torch.cat(column) for column in zip(*tables, strict=True)]
        frames, numbers, boxes, _, confidence = (column[columns[3] > 0] for column in columns)
        most = max([0, *numbers.tolist(), *(hint.id for hint in self.steers)])
        found = Objects(ids, boxes.new_zeros(len(ids), most, 4), confidence.new_zeros(len(ids), most))
        found.boxes[frames, numbers - 1], found.confidence[frames, numbers - 1] = boxes, confidence
        return found
