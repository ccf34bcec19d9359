"""Turning saliency maps at the working size into a `Result` at the input's size."""

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import resize, upsample
from ..result import Result, mask_boxes
from ..runtime.chunks import Chunk, Chunked
from .frames import as_kernel_input, chunk_cost
from .letterbox import CropRect, crop, full_frame


def upsample_to_frames(maps: Tensor, guide: Tensor, frames: Tensor, rect: CropRect) -> Tensor:
    """Upsample `(B, h, w)` maps along the edges of `(B, 3, H, W)` frames, to `(B, H, W)` with zeros on any bars.

    The maps cover `rect`, and `guide`, `(B, 3, h, w)`, is that part of the frames at the size of the maps.
    """
    cropped = crop(frames, rect)
    is_full_size = cropped.shape[2:] == maps.shape[1:]
    large = maps.clamp(0, 1) if is_full_size else upsample(maps, guide, as_kernel_input(cropped, maps))
    if rect == full_frame(frames):
        return large
    return F.pad(large, [rect.left, frames.shape[3] - rect.right, rect.top, frames.shape[2] - rect.bottom])


def result_from_saliency(saliency: Tensor, confidence: Tensor) -> Result:
    """Return the `Result` for `(T, H, W)` saliency: its masks are where it exceeds 0.5, with their bounding boxes."""
    mask = saliency > 0.5
    return Result(saliency, mask, mask_boxes(mask).to(saliency.dtype), confidence)


def map_confidence(maps: Tensor, min_area: float = 4.0) -> Tensor:
    """Return the mean of each of `(..., H, W)` maps, weighted by itself. It fades to 0 under `min_area` pixels."""
    return torch.linalg.vector_norm(maps, dim=[-2, -1]).square() / (maps.sum([-2, -1]) + min_area)


def result_to_dict(result: Result) -> dict[str, Tensor]:
    """Return `result._asdict()`, which TorchScript lacks."""
    return {"saliency": result.saliency, "mask": result.mask, "boxes": result.boxes, "confidence": result.confidence}


def result_from_dict(fields: dict[str, Tensor], leading: list[int]) -> Result:
    """Return the `Result` of these `fields`, with the first dimension of each split into the sizes `leading`."""
    fields = {name: values.unflatten(0, leading) for name, values in fields.items()}
    return Result(fields["saliency"], fields["mask"], fields["boxes"], fields["confidence"])


class ResultUpsampler(Chunked):
    """Upsample the saliency maps of clips to the size of their frames, and add masks and boxes."""

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        rows, (top, bottom, left, right) = chunk.rows, chunk.sizes
        maps, rect = rows["maps"], CropRect(top, bottom, left, right)
        if "guide" in rows and maps.shape[1:] == rows["guide"].shape[2:]:  # A refinement may have made the maps finer.
            guide = rows["guide"]
        else:
            guide = resize(as_kernel_input(crop(rows["frames"], rect), maps), maps.shape[1], maps.shape[2])
        saliency = upsample_to_frames(maps, guide, rows["frames"], rect)
        return result_to_dict(result_from_saliency(saliency, rows["confidence"]))

    def forward(
        self, maps: Tensor, confidence: Tensor, guide: Tensor | None, clips: Tensor, rect: CropRect
    ) -> dict[str, Tensor]:
        """Return the fields of a `Result` by name, each with `B * T` rows.

        The `(B, T, h, w)` maps, of `(B, T)` confidence, cover the `rect` of `(B, T, 3, H, W)` clips. `guide` is that
        part of the clips at the size of the maps, if the caller has it.
        """
        inputs = {"maps": maps, "confidence": confidence, "frames": clips}
        if guide is not None:
            inputs["guide"] = guide
        rows = {name: values.flatten(0, 1) for name, values in inputs.items()}
        return self.in_chunks(Chunk(rows, {}, list(rect)), clips.shape[0], chunk_cost(clips))
