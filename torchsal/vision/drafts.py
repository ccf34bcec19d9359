"""A frame's result before it is brought to full size."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..ops import resize
from ..result import Result
from .frames import as_kernel_input, working_size
from .letterbox import Picture
from .output import full_size, result_of


class Draft(NamedTuple):
    """One analysed frame.

    Attributes:
        finish: takes that frame, `(1, 3, H, W)`, and returns its `Result`: at that size, or at the input's.
        anchor: as in `FrameResult`.
        shot: likewise.
        small: the whole frame at the working size, `(1, 3, h, w)` uint8, if a later step needs it.
    """

    finish: Callable[[Tensor], Result]
    anchor: bool = False
    shot: int = 0
    small: Tensor | None = None


def _as_it_is(result: Result, frames: Tensor) -> Result:
    return result


def finished(result: Result, shot: int = 0) -> Draft:
    """Return a draft of one frame's `result`, whose fields keep their leading 1."""
    return Draft(partial(_as_it_is, result), False, shot)


def _upsampled(
    maps: Tensor, guide: Tensor, confidence: Tensor, picture: Picture, size: Sequence[int], frames: Tensor
) -> Result:
    """Bring `maps` to the size of `frames`. `picture` lies within copies of those of `size`."""
    if frames.dtype == torch.float64:
        maps, guide = maps.double(), guide.double()
    scales = [frames.shape[2 + axis] / size[axis] for axis in (0, 0, 1, 1)]
    picture = Picture(*(round(edge * scale) for edge, scale in zip(picture, scales, strict=True)))
    return result_of(full_size(maps, guide, frames, picture), confidence)


def sketched(
    maps: Tensor, guide: Tensor, confidence: Tensor, picture: Picture, size: Sequence[int]
) -> Callable[[Tensor], Result]:
    """Return the `finish` of one frame's `(1, h, w)` map. `guide` shows the `picture` of a frame of `size`."""
    return partial(_upsampled, maps, guide, confidence, picture, size)


def _between(earlier: Draft, later: Draft, share: float, frames: Tensor) -> Result:
    first, second = earlier.finish(frames), later.finish(frames)
    saliency = torch.lerp(first.saliency, second.saliency, share)
    return result_of(saliency, torch.lerp(first.confidence, second.confidence, share))


def faded(earlier: Draft, later: Draft, share: float) -> Draft:
    """Mix two drafts of one frame."""
    return later._replace(finish=partial(_between, earlier, later, share))


def small_copy(frames: Tensor, model: nn.Module, short_side: int = 240) -> Tensor:
    """Return `(T, 3, H, W)` frames as uint8, at the `model`'s working size or else that of `short_side`."""
    size = working_size(frames.shape[2], frames.shape[3], getattr(model, "short_side", short_side))
    small = resize(as_kernel_input(frames.detach(), frames), *size)
    return small.mul_(255).round_().clamp_(0, 255).to(torch.uint8)
