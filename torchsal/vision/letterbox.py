"""Black bars around the picture."""

import torch
from torch import Tensor

from ..ops.tracing import can_read_back


def _dark(video: Tensor) -> float:
    return 0.1 if video.is_floating_point() else 25.5


def _span(lit: Tensor) -> Tensor:
    """Return the first and one past the last line that `lit` marks; all lines if it marks none."""
    marks = lit.to(torch.uint8)
    return torch.stack([marks.argmax(), lit.shape[0] - marks.flip(0).argmax()])


def picture_box(video: Tensor) -> list[int]:
    """Return the top, bottom, left and right of the picture within `(T, 3, H, W)` frames. It reads back once.

    A bar is dark in every frame, has its like on the opposite side, and meets a picture that is mostly lit along
    that edge. The last two tell it from the dark ground around a bright object.
    """
    height, width = video.shape[2], video.shape[3]
    if not can_read_back():
        return [0, height, 0, width]
    dark = _dark(video)
    ever = video.detach().amax(0).amax(0) > dark
    spans = torch.stack([_span(ever.any(1)), _span(ever.any(0))])
    some = video.detach()[:: (video.shape[0] + 7) // 8]
    kept: list[Tensor] = []
    for axis in range(2):
        size, span, other = video.shape[2 + axis], spans[axis], spans[1 - axis]
        inside = torch.stack([span[0] + 3, span[1] - 4]).clamp(0, size - 1)  # Past the ringing of compression.
        lit = (some.index_select(2 + axis, inside).amax(1) > dark).sum() / (2 * some.shape[0] * (other[1] - other[0]))
        even = (span.sum() - size).abs() <= 4 + size // 8
        barred = even & (lit > 0.5) & (span[1] - span[0] >= max(size // 4, 8))
        kept += [span[0] * barred, torch.where(barred, span[1], size)]
    box: list[int] = torch.stack(kept).tolist()
    return box


def spills(video: Tensor, box: list[int]) -> bool:
    """Whether there is picture in what `box`, from `picture_box`, took for bars, beyond the ringing at their edge."""
    if box == [0, video.shape[2], 0, video.shape[3]]:
        return False
    light = video.amax(0).amax(0)
    light[max(box[0] - 8, 0) : box[1] + 8, max(box[2] - 8, 0) : box[3] + 8] = 0
    return bool(light.max() > 2 * _dark(video))
