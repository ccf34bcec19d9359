"""True maps of which a third are spoiled, to test whether reliable frames mend unreliable ones."""

import torch
import torch.nn.functional as F
from torch import Tensor

from torchsal.ops import resize

BLUR = 15 / 480  # The side of the box over which masks are blurred, as a share of their height.
SHIFT = (1 / 12, 1 / 7)  # How far a wrong mask is moved down and to the right, as shares of the frame.


def spoiled_frames(count: int) -> Tensor:
    """Return which of `count` frames are spoiled: three in a row, in every nine."""
    return torch.arange(count) % 9 // 3 == 1


def spoiled_maps(truth: Tensor, other: Tensor) -> Tensor:
    """Return `(T, H, W)` `truth`, blurred, with an `other` clip's, mirrored and shifted, in the `spoiled_frames`."""
    count, height, width = truth.shape
    wrong = resize(other[torch.arange(count) % len(other), None].float(), height, width)
    wrong = wrong.flip(3).roll([round(SHIFT[0] * height), round(SHIFT[1] * width)], [2, 3])
    maps = torch.where(spoiled_frames(count).to(truth.device).view(-1, 1, 1, 1), wrong, truth[:, None].float())
    reach = round(BLUR * height) // 2
    for window, padding in (((2 * reach + 1, 1), (reach, 0)), ((1, 2 * reach + 1), (0, reach))):
        maps = F.avg_pool2d(maps, window, 1, padding, count_include_pad=False)
    return maps[:, 0].clamp(0, 1)
