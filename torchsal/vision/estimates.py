"""A model's output for some frames, before it is brought to their full size."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import resize
from ..result import FrameMotion, Result
from .frames import ResizeToBytes, even_working_size
from .letterbox import CropRect, full_frame
from .upsampling import ResultUpsampler, result_from_dict, result_from_saliency

# The pixels of a usual frame. Larger frames go fewer at a time, and on a CPU smaller ones more.
BATCH_PIXELS = 480 * 854
CPU_BATCH = 18  # The frames of `BATCH_PIXELS` that a stream takes at once on a CPU, which reuses blocks under 32 MB.
GPU_BATCH = 160  # The frames of `BATCH_PIXELS` that a stream takes at once on a GPU, and the most of any size.


class Estimate(NamedTuple):
    """`n` consecutive frames of one shot, analysed.

    Attributes:
        saliency: `(n, h, w)` of any size, over the `rect`.
        confidence: `(n,)`.
        anchors: `(n,)` bool, as in `FrameResult`.
        rect: the part of the full-size frames that is not black bars.
        shot: as in `FrameResult`.
        provisional: how many of the last frames will be estimated again, with the next ones.
        blank: whether it is known that they show nothing. `saliency` is then a view of one zero.
        mask: `(n, H, W)`, from a model that gives its own result at full size. `saliency` then has that size too.
        boxes: `(n, 4)`, from such a model.
        frames: `(n, 3, ., .)` uint8 copies of the whole frames at the working size, if objects are wanted.
        flow: `(n, 2, 2, ., .)` over the `rect`, to the next and to the previous frame, if the model has measured it.
        camera: `(n, 2)` as in `FrameMotion`, if there is any flow.
        backward_flow: `FrameMotion.flow`, once a `ResultBuilder` has brought the flow onto the whole frame.
    """

    saliency: Tensor
    confidence: Tensor
    anchors: Tensor
    rect: CropRect
    shot: int = 0
    provisional: int = 0
    blank: bool = False
    mask: Tensor | None = None
    boxes: Tensor | None = None
    frames: Tensor | None = None
    flow: Tensor | None = None
    camera: Tensor | None = None
    backward_flow: Tensor | None = None

    @property
    def length(self) -> int:
        return len(self.confidence)

    def rows(self, start: int, stop: int, copied: bool = False) -> "Estimate":
        """Return some of the frames, as final. Unless `copied`, they are views that keep all frames in memory."""
        if (start, stop) == (0, self.length):
            return self._replace(provisional=0)
        tensors = {name: field[start:stop] for name, field in self._asdict().items() if isinstance(field, Tensor)}
        if copied and not self.blank:
            tensors = {name: field.clone() for name, field in tensors.items()}
        return self._replace(provisional=0, **tensors)  # type: ignore[arg-type]

    @property
    def motion(self) -> FrameMotion | None:
        if self.backward_flow is None or self.camera is None:
            return None
        return FrameMotion(self.backward_flow, self.camera)

    @property
    def settled(self) -> int:
        """How many of the first frames are not provisional."""
        return self.length - self.provisional


def can_join(first: Estimate, second: Estimate) -> bool:
    return first.rect == second.rect and first.saliency.shape[1:] == second.saliency.shape[1:]


def concatenate(parts: Sequence[Estimate]) -> Estimate:
    """Join consecutive estimates of one shot, if they `can_join`."""
    return Estimate._make(
        torch.cat(fields) if isinstance(fields[0], Tensor) else fields[0] for fields in zip(*parts, strict=True)
    )


def batch_length(chunk_size: int | None, size: Sequence[int], device: torch.device) -> int:
    """Return how many frames of `size` are brought to that size at once."""
    usual = chunk_size or (CPU_BATCH if device.type == "cpu" else GPU_BATCH)
    return max(min(usual * BATCH_PIXELS // (size[0] * size[1]), chunk_size or GPU_BATCH), 1)


def even_spans(length: int, longest: int) -> Iterator[tuple[int, int]]:
    """Divide `length` frames into as few batches as may be, of about equal length."""
    count = -(-length // longest)
    return ((length * index // count, length * (index + 1) // count) for index in range(count))


def estimate_from_result(result: Result) -> Estimate:
    """Return the estimate of a model that gives its own `result`."""
    saliency, mask, boxes, confidence = result
    anchors = torch.zeros_like(confidence, dtype=torch.bool)
    return Estimate(saliency, confidence, anchors, full_frame(mask), mask=mask, boxes=boxes)


def empty_estimate(count: int, size: Sequence[int], like: Tensor) -> Estimate:
    """Return the estimate of `count` frames of `size` that show nothing."""
    zeros = like.new_zeros(count)
    saliency = like.new_zeros([]).expand(count, *size)
    return Estimate(saliency, zeros, zeros > 0, full_frame(saliency), blank=True)


class WorkingCopies(ResizeToBytes):
    """Makes an estimate's `frames` for footage of `size`, from its frames or from smaller copies of them."""

    def __init__(self, size: Sequence[int], short_side: int) -> None:
        super().__init__()
        self.size = even_working_size(size[0], size[1], short_side)

    def forward(self, frames: Tensor) -> Tensor:  # type: ignore[override]
        return super().forward(frames.detach(), *self.size)


def resample_onto(maps: Tensor, rect: CropRect, onto: CropRect, height: int, width: int) -> Tensor:
    """Resample `(n, C, ., .)` maps of one `rect` to `height x width` over another, with zeros beyond the first."""
    if rect == onto:
        return maps if maps.shape[2:] == (height, width) else resize(maps, height, width)
    top, bottom = (round((edge - onto.top) * height / (onto.bottom - onto.top)) for edge in rect[:2])
    left, right = (round((edge - onto.left) * width / (onto.right - onto.left)) for edge in rect[2:])
    return F.pad(resize(maps, max(bottom - top, 1), max(right - left, 1)), [left, width - right, top, height - bottom])


def cross_fade(earlier: Estimate, later: Estimate) -> Estimate:
    """Let the first frames of `later` fade in from an `earlier` estimate of those."""
    if earlier.blank or later.blank:  # Nothing was marked in the earlier one, or the later would have been analysed.
        return later
    count, (_, height, width) = earlier.length, later.saliency.shape
    shares = (torch.arange(1, later.length + 1, device=later.confidence.device) / (count + 1))[:count]

    def mix(first: Tensor, second: Tensor) -> Tensor:
        weights = shares.to(second.dtype).view(-1, *[1] * (second.dim() - 1))
        return torch.cat([torch.lerp(first, second[:count], weights), second[count:]])

    before = resample_onto(earlier.saliency[:, None], earlier.rect, later.rect, height, width)[:, 0]
    later = later._replace(saliency=mix(before, later.saliency), confidence=mix(earlier.confidence, later.confidence))
    if later.mask is None or later.boxes is None:
        return later
    shared = result_from_saliency(later.saliency[:count], later.confidence[:count])
    return later._replace(
        mask=torch.cat([shared.mask, later.mask[count:]]), boxes=torch.cat([shared.boxes, later.boxes[count:]])
    )


def upsample_estimate(estimate: Estimate, frames: Tensor, stage: ResultUpsampler) -> Result:
    """Return the result for the `(n, 3, H, W)` frames. A blank one takes no memory, and cannot be written to."""
    saliency, confidence = estimate.saliency, estimate.confidence
    if estimate.mask is not None and estimate.boxes is not None:
        return Result(saliency, estimate.mask, estimate.boxes, confidence)
    if estimate.blank:
        mask = saliency[0, 0, 0].bool().expand_as(saliency)
        return Result(saliency, mask, saliency.new_zeros(len(frames), 4), confidence)
    maps = saliency.double() if frames.dtype == torch.float64 else saliency
    return result_from_dict(stage(maps[None], confidence[None], None, frames[None], estimate.rect), [len(maps)])
