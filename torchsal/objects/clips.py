"""The objects of a clip that is in memory."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from ..hints import Hint, checked_hints
from ..result import Objects, Seen
from ..runtime.chunks import write_rows
from ..vision.estimates import Estimate, working_copies
from .finder import ObjectFinder


def finders_for(
    model: nn.Module, video: Tensor, hints: Iterable[Any], min_size: float, min_frames: int, delay: int | None = None
) -> list[ObjectFinder]:
    """Return a finder for each clip of a checked `video`, or batch, from the arguments of a model's `objects`."""
    size, count, each = video.shape[-2:], video.shape[-4], [hints]
    if video.dim() == 5:
        each = (list(hints) or [()] * len(video)) if isinstance(hints, Iterable) else []
        if len(each) != len(video) or any(isinstance(one, Hint) for one in each):
            raise ValueError(f"expected the hints for a batch as a list of hints for each of its {len(video)} clips")
    checked = [checked_hints(own, size, count) for own in each]
    return [ObjectFinder(model, own, size, video.device, min_size, min_frames, delay) for own in checked]


def objects_of(finder: ObjectFinder, estimates: Iterable[Estimate], video: Tensor) -> Objects:
    """Divide `video`, `(T, 3, H, W)`, by its `estimates`."""
    least = max((hint.id or 0 for hint in finder.steering.hints), default=0) if finder.steering else 0
    finder.longest = len(video)  # The ids of all frames are held anyway.
    state, estimated, done = finder.start(), 0, 0
    pixels: dict[str, Tensor] = {}
    tables: list[Seen] = []
    for estimate in estimates:
        with finder.running():
            frames = video[estimated : estimated + estimate.length]
            copies = working_copies(frames, video.shape[2:], finder.short_side, finder.copying)
        estimated += estimate.length
        state, batches = finder.step(state, estimate._replace(frames=copies), last=estimated == len(video))
        for batch in batches:
            _, ids, seen = finder(batch, video[done : done + batch.estimate.length])
            if len(ids) == len(video):
                pixels["ids"] = ids.contiguous()
            else:
                write_rows(pixels, {"ids": ids}, done, len(video))
            tables.append(seen)
            done, least = done + len(ids), max([least, *(batch.found.numbers[-1:] if batch.found else [])])

    def spread(seen: Seen) -> Tensor:
        values = torch.cat([seen.boxes, seen.confidence[..., None]], 2)
        return values.new_zeros(len(values), least, 5).index_copy_(1, seen.ids[0].long() - 1, values)

    boxes, confidence = torch.cat([spread(seen) for seen in tables]).split([4, 1], 2)
    return Objects(pixels["ids"], boxes.contiguous(), confidence.squeeze(2).contiguous())
