"""What is decided about a clip before its analysis: which part of its frames is analysed, and how many of them."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops import resize
from ..ops.tracing import can_read_back
from ..vision.frames import as_kernel_input, working_size
from ..vision.letterbox import CropRect, crop, crops_within, full_frame, lit_lines


class ClipPlan(NamedTuple):
    """The `rect` of a clip that is not black bars, and the `stride`: one frame in this many is analysed."""

    rect: CropRect
    stride: int


def abruptness(clips: Tensor, samples: int = 12, short_side: int = 15, noise: float = 1e-6) -> Tensor:
    """Return `(B,)`: how badly the mean of a frame's two neighbours predicts it, against how much frames change.

    It is near 0 for motion well under a pixel of a thumbnail with this `short_side`, and about 1.2 for unrelated
    frames or flicker. Whatever changes most decides, be it the camera or one small object. It looks at up to
    `samples` frames, and a mean squared change under `noise` counts for little.
    """
    count, (height, width) = clips.shape[1], working_size(clips.shape[3], clips.shape[4], short_side, 3.0, 1)
    clips, step = clips.detach(), (count + samples - 3) // samples
    triples = [clips[:, offset : count - 2 + offset : step].flatten(0, 1) for offset in range(3)]
    small = torch.stack([resize(as_kernel_input(frames, frames), height, width) for frames in triples], 1)
    small = small.view(clips.shape[0], -1, 3, 3 * height * width)
    steps = small.diff(dim=2)
    floor = 4 * noise * small.amax([1, 2, 3]).clamp(0.125, 0.5).square()  # Dark clips are brightened for analysis.
    change = floor.add(steps.square().mean([1, 2, 3]), alpha=2)
    return (steps.diff(dim=2).square().mean([1, 2, 3]) / change).sqrt()


def choose_strides(clips: Tensor, stride: int | None, bounds: tuple[float, float, float] = (0.8, 0.45, 0.36)) -> Tensor:
    """Return the `(B,)` strides. Unless given, they are 1, plus 1 for each of the `bounds` above the `abruptness`."""
    most = most_stride(clips.shape[1], stride)
    if stride is not None or most == 1:
        return torch.full([clips.shape[0]], most, device=clips.device)
    measured = abruptness(clips)
    return (1 + (measured < bounds[0]) + (measured < bounds[1]) + (measured < bounds[2])).clamp(max=most)


def most_stride(count: int, stride: int | None, least_frames: int = 9, least_if_given: int = 4) -> int:
    """Return the largest stride for a clip of `count` frames. It leaves `least_frames`, or fewer for a given one."""
    if stride is None:
        return max(count // least_frames, 1)
    if stride < 1:
        raise ValueError(f"expected a stride of at least 1, or None, got {stride}")
    return max(min(stride, count // least_if_given), 1)


def plan_clips(clips: Tensor, stride: int | None) -> list[ClipPlan]:
    """Return the plan for each of `(B, T, 3, H, W)` clips. It reads back once, and more only if it may crop.

    A traced graph cannot branch on values, so it crops nothing, and analyses every frame unless a `stride` is given.
    """
    if not can_read_back(clips):
        fixed = 1 if stride is None else most_stride(clips.shape[1], stride)
        return [ClipPlan(full_frame(clips), fixed) for _ in range(clips.shape[0])]
    lit_rows, lit_columns = lit_lines(clips)
    strides: list[int] = (choose_strides(clips, stride) * (lit_rows.all() & lit_columns.all())).tolist()
    if strides[0] > 0:
        return [ClipPlan(full_frame(clips), chosen) for chosen in strides]
    rects = crops_within(clips, lit_rows, lit_columns)
    cropped = [choose_strides(crop(clips[index : index + 1], rect), stride) for index, rect in enumerate(rects)]
    strides = torch.jit.annotate(list[int], torch.cat(cropped).tolist())
    return [ClipPlan(rect, strides[index]) for index, rect in enumerate(rects)]
