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
    sizes = torch.stack([spans.new_full([], height), spans.new_full([], width)])
    lengths, some = spans.diff()[:, 0], video.detach()[:: (video.shape[0] + 7) // 8]
    inside = (
        torch.stack([spans[:, 0] + 3, spans[:, 1] - 4], 1).clamp(min=0).minimum(sizes[:, None] - 1)
    )  # Past ringing.
    lines = [some.index_select(2 + axis, inside[axis]).amax(1) > dark for axis in range(2)]
    lit = torch.stack([line.sum() for line in lines]) / some.shape[0]  # Over two lines, so above a length is most.
    plausible = ((spans.sum(1) - sizes).abs() <= 4 + sizes // 8) & (lengths >= (sizes // 4).clamp(min=8))
    barred = (plausible & (lit > sizes.flip(0))) | (plausible & (lit > lengths.flip(0))).all()
    box: list[int] = torch.stack([spans[:, 0] * barred, torch.where(barred, spans[:, 1], sizes)], 1).flatten().tolist()
    return box


def spills(video: Tensor, box: list[int]) -> bool:
    """Whether there is picture in what `box`, from `picture_box`, took for bars, beyond the ringing at their edge."""
    if box == [0, video.shape[2], 0, video.shape[3]]:
        return False
    light = video.amax(0).amax(0)
    light[max(box[0] - 8, 0) : box[1] + 8, max(box[2] - 8, 0) : box[3] + 8] = 0
    return bool(light.max() > 2 * _dark(video))
