"""From maps at the working size to results at the input's."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import resize, upsample
from ..result import Result, mask_boxes
from ..runtime.chunks import Chunk, Chunked
from .frames import as_kernel_input, input_cost
from .letterbox import CropRect, crop, full_frame


def full_size(maps: Tensor, guide: Tensor, frames: Tensor, rect: CropRect) -> Tensor:
    """Upsample `(B, h, w)` maps along the edges of `frames`. `guide` is their `rect` at the size of the maps."""
    shown = crop(frames, rect)
    is_full = shown.shape[2:] == maps.shape[1:]
    large = maps.clamp(0, 1) if is_full else upsample(maps, guide, as_kernel_input(shown, maps))
    if rect == full_frame(frames):
        return large
    return F.pad(large, [rect.left, frames.shape[3] - rect.right, rect.top, frames.shape[2] - rect.bottom])


def result_of(saliency: Tensor, confidence: Tensor) -> Result:
    """Complete `(T, H, W)` saliency with its masks, where it passes one half, and their boxes."""
    mask = saliency > 0.5
    return Result(saliency, mask, mask_boxes(mask).to(saliency.dtype), confidence)


def map_confidence(maps: Tensor, least: float = 4.0) -> Tensor:
    """Return each of `(..., H, W)` maps' mean, weighted by itself. One of fewer than `least` pixels counts as empty."""
    return torch.linalg.vector_norm(maps, dim=[-2, -1]).square() / (maps.sum([-2, -1]) + least)


def by_name(result: Result) -> dict[str, Tensor]:
    return {"saliency": result.saliency, "mask": result.mask, "boxes": result.boxes, "confidence": result.confidence}


def from_rows(fields: dict[str, Tensor], leading: list[int]) -> Result:
    """Undo `by_name`, and split the first dimension into the sizes `leading`."""
    saliency, mask, boxes, confidence = [
        fields[name].unflatten(0, leading) for name in ["saliency", "mask", "boxes", "confidence"]
    ]
    return Result(saliency, mask, boxes, confidence)


class ResultUpsampler(Chunked):
    """Turn maps into the fields of a `Result`, with a row for each frame of each clip."""

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        top, bottom, left, right = chunk.sizes
        rows = chunk.rows
        maps, rect = rows["maps"], CropRect(top, bottom, left, right)
        if "guide" in rows and maps.shape[1:] == rows["guide"].shape[2:]:  # A refinement may have made them finer.
            guide = rows["guide"]
        else:
            guide = resize(as_kernel_input(crop(rows["frames"], rect), maps), maps.shape[1], maps.shape[2])
        saliency = full_size(maps, guide, rows["frames"], rect)
        return by_name(result_of(saliency, rows["confidence"]))

    def forward(
        self, maps: Tensor, confidence: Tensor, guide: Tensor | None, clips: Tensor, rect: CropRect
    ) -> dict[str, Tensor]:
        """Take `(B, T, h, w)` maps, their `(B, T)` confidence, and the rest as `full_size` does."""
        given = {"maps": maps, "confidence": confidence, "frames": clips}
        if guide is not None:
            given["guide"] = guide
        rows = {name: values.flatten(0, 1) for name, values in given.items()}
        return self.in_chunks(Chunk(rows, {}, list(rect)), clips.shape[0], input_cost(clips))


def s_curve(values: Tensor, level: Tensor, width: float) -> Tensor:
    """A sigmoid of `width` at `level`, scaled to take 0 to 0 and 1 to 1."""
    low, high = torch.sigmoid(-level / width), torch.sigmoid((1 - level) / width)
    return (torch.sigmoid((values - level) / width) - low) / (high - low)
