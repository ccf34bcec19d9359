"""What is decided about a clip before its analysis: which part of its frames is analysed, and how many of them."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import resize
from ..ops.tracing import can_read_back
from ..vision.frames import as_kernel_input, working_size
from ..vision.letterbox import CropRect, crop, crops_within, full_frame, lit_lines
from ..vision.tensors import median


class ClipPlan(NamedTuple):
    """The `rect` of a clip that is not black bars, and the `stride`: one frame in this many is analysed."""

    rect: CropRect
    stride: int


def sample_triples(clips: Tensor, samples: int = 12, short_side: int = 60) -> Tensor:
    """Return `(B, n, 3, 3, h, w)`: up to `samples` runs of three frames of each clip, shrunk to this `short_side`.

    Dark clips are brightened, as they are for their analysis. The colours of the others are doubled.
    """
    count, (height, width) = clips.shape[1], working_size(clips.shape[3], clips.shape[4], short_side, 3.0, 1)
    clips, step = clips.detach(), (count + samples - 3) // samples
    triples = [clips[:, offset : count - 2 + offset : step].flatten(0, 1) for offset in range(3)]
    small = torch.stack([resize(as_kernel_input(frames, frames), height, width) for frames in triples], 1)
    small = small.view(clips.shape[0], -1, 3, 3, height, width)
    return small / small.amax([1, 2, 3, 4, 5], keepdim=True).clamp(0.125, 0.5)


def abruptness(triples: Tensor, short_side: int = 15, noise: float = 2e-6) -> Tensor:
    """Return `(B,)`: how badly the mean of a frame's two neighbours predicts it, against how much frames change.

    It is near 0 for motion well under a pixel of a thumbnail with this `short_side`, and about 1.2 for unrelated
    frames or flicker. Whatever changes most decides, be it the camera or one small object. A mean squared change
    under `noise` counts for little.
    """
    height, width = working_size(triples.shape[4], triples.shape[5], short_side, 3.0, 1)
    small = resize(triples.flatten(0, 2), height, width).view(triples.shape[0], -1, 3, 3 * height * width)
    steps = small.diff(dim=2)
    return (steps.diff(dim=2).square().mean([1, 2, 3]) / (2 * (steps.square().mean([1, 2, 3]) + noise))).sqrt()


def speck_abruptness(triples: Tensor, near: int = 5, far: int = 13, share: float = 0.7, noise: float = 0.04) -> Tensor:
    """Return `(B,)`: the same for the most abrupt of the small things that move alone, as a ball does beside a player.

    The models lose such a thing once it moves by more than its own size. It has this `share` of the squared change
    in a square of `far` pixels within one of `near` pixels, beyond `noise`, and does so in half of the `triples`.
    What always changes in one place, as a time code does, is no such thing.
    """
    steps = triples.diff(dim=2)
    change, error = steps.square().sum([2, 3]), steps.diff(dim=2).square().sum([2, 3])
    own = F.avg_pool2d(change, near, 1, near // 2, divisor_override=1) + 1e-9
    around = F.avg_pool2d(change, far, 1, far // 2, divisor_override=1)
    is_speck = own.sub(around, alpha=share).sub(own.mean(1, keepdim=True), alpha=0.5) > noise
    ratios = F.avg_pool2d(error, near, 1, near // 2, divisor_override=2) / own * is_speck
    return median(ratios.amax([2, 3]))[:, 0].sqrt()


def strides_for_motion(clips: Tensor, bounds: tuple[float, float, float] = (0.78, 0.44, 0.35)) -> Tensor:
    """Return the `(B,)` strides that the motion allows: 1, plus 1 for each of the `bounds` above its abruptness."""
    triples = sample_triples(clips)
    measured = torch.maximum(abruptness(triples), speck_abruptness(triples))
    return 1 + (measured < bounds[0]) + (measured < bounds[1]) + (measured < bounds[2])


def choose_strides(clips: Tensor, stride: int | None) -> Tensor:
    """Return the `(B,)` strides: the given one, or else those for the motion, as far as the clips' length allows."""
    most = most_stride(clips.shape[1], stride)
    if stride is not None or most == 1:
        return torch.full([clips.shape[0]], most, device=clips.device)
    return strides_for_motion(clips).clamp(max=most)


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
