"""The results of some frames before they are brought to full size."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from ..ops import use_kernels
from ..ops.switch import uses_kernels
from ..result import Result
from ..runtime.chunks import set_chunk_size
from .frames import SmallCopies, working_size
from .letterbox import Picture
from .output import FullSize, from_rows, result_of

Helper = TypeVar("Helper", bound=nn.Module)

BATCH_PIXELS = 480 * 854
CPU_BATCH, GPU_BATCH = 56, 160
"""A stream takes this many frames of up to `BATCH_PIXELS` at once, and larger ones fewer in proportion."""
CPU_THRIFT = 1.5  # A CPU gains nothing from large batches, so there they shrink by this power of the proportion.


class Draft(NamedTuple):
    """A batch of `n` consecutive frames of one shot, analysed.

    Attributes:
        finish: takes those frames, `(n, 3, H, W)`, and returns their `Result`: at that size, or at the input's.
        anchors: for each frame, as in `FrameResult`.
        shot: likewise.
        small: the whole frames at the working size, `(n, 3, h, w)` uint8, if a later step needs them.
        blank: whether it is known that they show nothing. They then have no `small`.
    """

    finish: Callable[[Tensor], Result]
    anchors: list[bool]
    shot: int = 0
    small: Tensor | None = None
    blank: bool = False


def batch_length(model: nn.Module, size: Sequence[int], device: torch.device) -> int:
    """Return how many frames of `size` a draft holds at most."""
    usual = getattr(model, "chunk_size", None) or (CPU_BATCH if device.type == "cpu" else GPU_BATCH)
    larger = max(size[0] * size[1] / BATCH_PIXELS, 1)
    return max(int(usual / larger ** (CPU_THRIFT if device.type == "cpu" else 1)), 1)


def spans(start: int, stop: int, longest: int) -> list[slice]:
    """Divide the frames from `start` to `stop` into as few batches as may be, of about equal length."""
    count = -((start - stop) // longest)
    return [slice(*(start + (stop - start) * edge // count for edge in (n, n + 1))) for n in range(count)]


def helping(model: nn.Module, stage: Helper) -> Helper:
    """Give `stage`, which works on behalf of `model`, that one's choice of kernels and its chunk size."""
    set_chunk_size(stage, getattr(model, "chunk_size", None) or None)
    return use_kernels(stage, uses_kernels(model))


def _as_it_is(result: Result, frames: Tensor) -> Result:
    return result


def finished(result: Result, shot: int = 0) -> Draft:
    return Draft(partial(_as_it_is, result), [False] * len(result.mask), shot)


def _nothing(like: Tensor, frames: Tensor) -> Result:
    count, _, height, width = frames.shape
    zero = like.new_zeros([], dtype=torch.promote_types(frames.dtype, like.dtype))
    pixels = count, height, width
    return Result(zero.expand(pixels), zero.bool().expand(pixels), zero.new_zeros(count, 4), zero.new_zeros(count))


def blank(count: int, like: Tensor) -> Draft:
    """Return a draft of frames with nothing in them. Its maps and masks take no memory, and cannot be written to."""
    return Draft(partial(_nothing, like), [False] * count, blank=True)


def upsampled(
    stage: FullSize,
    maps: Tensor,
    guide: Tensor,
    confidence: Tensor,
    picture: Picture,
    size: Sequence[int],
    frames: Tensor,
) -> Result:
    """Bring `(n, h, w)` maps to the size of `frames`. `guide` shows the `picture` in copies of those of `size`."""
    if frames.dtype == torch.float64:
        maps, guide = maps.double(), guide.double()
    scales = [frames.shape[2 + axis] / size[axis] for axis in (0, 0, 1, 1)]
    picture = Picture(*(round(edge * scale) for edge, scale in zip(picture, scales, strict=True)))
    return from_rows(stage(maps[None], confidence[None], guide[None], frames[None], picture), [len(maps)])


def _between(earlier: Draft, later: Draft, shares: Tensor, frames: Tensor) -> Result:
    first, second = earlier.finish(frames), later.finish(frames)
    saliency = torch.lerp(first.saliency, second.saliency, shares.to(first.saliency.dtype)[:, None, None])
    return result_of(saliency, torch.lerp(first.confidence, second.confidence, shares.to(first.confidence.dtype)))


def faded(earlier: Draft, later: Draft, shares: Tensor) -> Draft:
    """Mix two drafts of the same frames. `shares`, `(n,)`, are the later one's."""
    if earlier.blank and later.blank:
        return later
    return later._replace(finish=partial(_between, earlier, later, shares), blank=False)


def with_copies(draft: Draft, frames: Tensor, short_side: int | None) -> Draft:
    """Give a draft the `small` copies of its `frames`, if a `short_side` is given for them."""
    if short_side is None:
        return draft
    size = working_size(frames.shape[2], frames.shape[3], short_side)
    return draft._replace(small=SmallCopies()(frames.detach(), *size))
