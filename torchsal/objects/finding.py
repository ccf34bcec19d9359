"""From a model's drafts to its objects, with any hints."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, pairwise

import torch
from torch import Tensor, nn

from ..hints import Hint, Segmented, Steering, unignored
from ..ops import resize
from ..result import Objects, Result, Seen, mask_boxes
from ..runtime.pages import in_huge_pages
from ..vision.drafts import Draft, helping, upsampled, with_copies
from ..vision.flow import DenseFlow
from ..vision.letterbox import whole_picture
from ..vision.output import FullSize, crispness
from ..vision.sam2 import SAM2
from .labels import Dividing, Labels
from .naming import Named, Naming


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

    def __init__(
        self, model: nn.Module, hints: list[Hint], size: Sequence[int], device: torch.device, delay: int
    ) -> None:
        self.size, self.steers = (size[0], size[1]), [hint for hint in hints if hint.frame is not None]
        self.kept = unignored(hints, size, device)
        self.naming, self.dividing = helping(model, Naming(delay)).to(device), helping(model, Dividing())
        sam = next((part for part in model.modules() if isinstance(part, SAM2)), None) if self.steers else None
        self.steering = helping(model, Steering(hints, size, sam)).to(device) if self.steers else None
        self.copies = (self.steering and self.steering.short_side) or getattr(model, "short_side", self.WORKING_SIDE)
        self.refined = self.steering is None or not self.steering.redraws
        self.flow, self.full_size = helping(model, DenseFlow(full_size=False)).to(device), helping(model, FullSize())

    def ignoring(self, draft: Draft) -> Draft:
        return draft if self.kept is None or draft.blank else draft._replace(finish=partial(_outside, draft, self.kept))

    def segmented(self, found: Iterable[Named], anchors: deque[tuple[list[bool], int, Tensor]]) -> Iterator[Segmented]:
        last = None
        for named, following in pairwise(chain(found, [None])):
            assert named is not None and named.draft.small is not None
            assert named.saliency is not None and named.labels is not None
            small = named.draft.small
            after = small[-1:] if following is None or following.draft.small is None else following.draft.small[:1]
            wider = torch.cat([small[:1] if last is None else last, small, after]) / 255
            with self.flow.running():
                flow = torch.stack([self.flow(wider[1:-1], others) for others in (wider[2:], wider[:-2])], 1)
            last = small[-1:]
            anchors.append((named.draft.anchors, named.draft.shot, small))
            yield Segmented(small, named.saliency, named.labels.firm_ids(), flow, named.draft.shot)

    def named(self, drafts: Iterable[Draft]) -> Iterator[Named]:
        """Yield a whole clip's `drafts`, which have their copies, in batches of any length."""
        found = self.naming.each(map(self.ignoring, drafts))
        if self.steering is None:
            yield from found
            return
        state, waiting = None, deque[tuple[list[bool], int, Tensor]]()
        for batch in chain(self.segmented(found, waiting), [None]):
            state, due = self.steering.step(state, batch)
            for saliency, ids in due:
                anchors, shot, small = waiting.popleft()
                numbers, slots = torch.cat([ids.new_zeros(1), ids.flatten()]).unique(return_inverse=True)
                labels = Labels(slots[1:].view_as(ids).int(), numbers[1:].expand(len(ids), -1))
                sketch = saliency, small / 255, crispness(saliency), whole_picture(small), small.shape[2:]
                draft = Draft(partial(upsampled, self.full_size, *sketch), anchors, shot, small)
                yield Named(self.ignoring(draft), saliency, labels)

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
        most = max([0, *numbers.tolist(), *(hint.id or 0 for hint in self.steers)])
        found = Objects(ids, boxes.new_zeros(len(ids), most, 4), confidence.new_zeros(len(ids), most))
        found.boxes[frames, numbers - 1], found.confidence[frames, numbers - 1] = boxes, confidence
        return found
