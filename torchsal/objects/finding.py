"""From a model's drafts to its objects, with any hints."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain

import torch
from torch import Tensor, nn

from ..ops import resize, use_kernels
from ..ops.switch import uses_kernels
from ..result import FrameObjects, Objects, Result, mask_boxes
from ..vision.drafts import Draft, small_copy
from .hints import Hint
from .labels import divided
from .naming import Naming
from .steering import Steering


def _outside(draft: Draft, kept: Tensor, frames: Tensor) -> Result:
    """Finish `draft`, with nothing where the full-size `kept` is false."""
    result = draft.finish(frames)
    if kept.shape != result.mask.shape[1:]:
        kept = resize(kept[None, None].float(), *result.mask.shape[1:])[0, 0] > 0
    mask = result.mask & kept
    boxes = torch.where((mask == result.mask).all(), result.boxes, mask_boxes(mask).to(result.boxes))
    return Result(result.saliency * kept, mask, boxes, result.confidence * mask.any())


def _ignoring(draft: Draft, kept: Tensor | None) -> Draft:
    return draft if kept is None else draft._replace(finish=partial(_outside, draft, kept))


def checked_hints(hints: Iterable[Hint], size: Sequence[int], count: int | None) -> list[Hint]:
    """Return `hints`, if they fit frames of `size`, and a clip of `count` frames where that is known."""
    hints = list(hints)
    for hint in hints:
        if not isinstance(hint, Hint):
            raise ValueError(f"expected hints as a list of torchsal.Hint, got {type(hint).__name__}")
        hint.check_size(*size)
        if count is not None:
            hint.check_length(count)
    return hints


def each_frame(
    model: nn.Module,
    drafts: Iterator[Draft],
    frames: Iterator[Tensor],
    hints: list[Hint],
    size: tuple[int, int],
    delay: int,
) -> Iterator[FrameObjects]:
    """Yield each frame's result and its objects.

    Args:
        model: whose choice of kernels holds.
        drafts: its results, at least one, with their `small` copies.
        frames: the same frames at their full `size`, read only as results are yielded.
        hints: checked against that size.
        size: height and width.
        delay: as in `Naming`.
    """
    kernels = uses_kernels(model)
    first = next(drafts)
    assert first.small is not None
    device, steers = first.small.device, [hint for hint in hints if hint.frame is not None]
    ignored = [hint.region(*size, device) for hint in hints if hint.frame is None]
    kept = ~torch.stack(ignored).any(0) if ignored else None
    naming = use_kernels(Naming(delay), kernels).to(device)
    named = naming.each(_ignoring(draft, kept) for draft in chain([first], drafts))
    del first
    if steers:
        named = use_kernels(Steering(steers, size), kernels).to(device).each(named)
    count = 0
    for draft, small_map, labels in named:
        frame, count = next(frames), count + 1
        with naming.running():
            result = (_ignoring(draft, kept) if steers else draft).finish(frame[None].to(device))
            saliency, mask, box, confidence = (field[0] for field in result)
            ids, seen = divided(labels, small_map, mask)
        yield FrameObjects(frame, saliency, ids > 0, box, confidence, draft.shot, draft.anchor, ids, seen)
    checked_hints(steers, size, count)


def objects_of(model: nn.Module, drafts: Iterable[Draft], video: Tensor, hints: list[Hint], delay: int) -> Objects:
    """Collect `each_frame` of a `video` that is in memory."""
    count, _, height, width = video.shape
    ids, rows = video.new_empty(count, height, width, dtype=torch.int32), []
    copies = (small_copy(frame[None], model) for frame in video)
    drafts = (draft._replace(small=small) for draft, small in zip(drafts, copies, strict=True))
    for index, result in enumerate(each_frame(model, drafts, iter(video), hints, (height, width), delay)):
        ids[index] = result.ids
        rows.append(result.seen)
    numbers, boxes, _, confidence = (torch.cat(field) for field in zip(*rows, strict=True))
    most = max([0, *numbers.tolist(), *(hint.id for hint in hints)])
    frames = torch.arange(count, device=ids.device).repeat_interleave(ids.new_tensor([len(row.ids) for row in rows]))
    found = Objects(ids, boxes.new_zeros(count, most, 4), confidence.new_zeros(count, most))
    found.boxes[frames, numbers - 1], found.confidence[frames, numbers - 1] = boxes, confidence
    return found
