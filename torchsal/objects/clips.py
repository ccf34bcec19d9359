"""The objects of a clip that is in memory."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from ..hints import Hint, check_hints
from ..result import Objects, ObjectTable
from ..runtime.chunks import write_rows
from ..vision.estimates import Estimate
from .finder import ObjectFinder


def build_finders(
    model: nn.Module, video: Tensor, hints: Iterable[Any], min_size: float, min_frames: int, delay: int | None = None
) -> list[ObjectFinder]:
    """Return a finder for each clip of a checked `video`, or batch, from the arguments of a model's `objects`."""
    size, count, hints_by_clip = video.shape[-2:], video.shape[-4], [hints]
    if video.dim() == 5:
        hints_by_clip = (list(hints) or [()] * len(video)) if isinstance(hints, Iterable) else []
        if len(hints_by_clip) != len(video) or any(isinstance(item, Hint) for item in hints_by_clip):
            raise ValueError(f"expected the hints for a batch as a list of hints for each of its {len(video)} clips")
    checked = [check_hints(clip_hints, size, count) for clip_hints in hints_by_clip]
    return [ObjectFinder(model, clip_hints, size, video.device, min_size, min_frames, delay) for clip_hints in checked]


def find_objects(finder: ObjectFinder, estimates: Iterable[Estimate], video: Tensor) -> Objects:
    """Divide `video`, `(T, 3, H, W)`, by its `estimates`."""
    hints = finder.hint_processor.hints if finder.hint_processor else []
    last_id = max((hint.id or 0 for hint in hints), default=0)
    finder.batch_size = len(video)  # The ids of all frames are held anyway.
    state, estimated, done = finder.start(), 0, 0
    pixels: dict[str, Tensor] = {}
    tables: list[ObjectTable] = []
    for estimate in estimates:
        with finder.running():
            copies = finder.copies(video[estimated : estimated + estimate.length])
        estimated += estimate.length
        state, batches = finder.step(state, estimate._replace(frames=copies), last=estimated == len(video))
        for batch in batches:
            _, ids, table = finder(batch, video[done : done + batch.estimate.length])
            if len(ids) == len(video):
                pixels["ids"] = ids.contiguous()
            else:
                write_rows(pixels, {"ids": ids}, done, len(video))
            tables.append(table)
            done += len(ids)
            last_id = max([last_id, *(batch.id_maps.unique_ids[-1:] if batch.id_maps else [])])

    def by_id(table: ObjectTable) -> Tensor:
        values = torch.cat([table.boxes, table.confidence[..., None]], 2)
        return values.new_zeros(len(values), last_id, 5).index_copy_(1, table.ids[0].long() - 1, values)

    boxes, confidence = torch.cat([by_id(table) for table in tables]).split([4, 1], 2)
    return Objects(pixels["ids"], boxes.contiguous(), confidence.squeeze(2).contiguous())
