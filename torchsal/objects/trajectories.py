"""Each object's whole box in each frame, smoothed along its track."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .occlusion import DETECTED, Places, as_boxes

WIDTH = 3.0  # In frames: the deviation of the Gaussian weights with which a straight line is fitted to each side.


def whole_boxes(places: Places, columns: Tensor, count: int, times: Tensor, origin: Tensor) -> Tensor:
    """Return `(T, count, 2, 4)` boxes on the screen: as found in each frame, and smoothed. Zeros stand for none.

    Args:
        places: of each frame's tracks.
        columns: `(R,)` each track's place in the result, from 1, or 0 to leave it out.
        count: the number of those.
        times: `(T,)` as in `State`.
        origin: `(T, 1, 2)` where the ground's origin lies on the screen.
    """
    index = (2 * columns[places.tracks] + (places.hosts != DETECTED)) * places.is_there
    rows = F.pad(as_boxes(places.places), [0, 1], value=1)
    table = rows.new_zeros(len(rows), 2 * count + 2, 5).scatter_add_(1, index[..., None].expand_as(rows), rows)
    detected, hidden = table[:, 2:].unflatten(1, [count, 2]).unbind(2)
    table = torch.where(detected[..., 4:] > 0, detected, hidden)
    table *= table[..., 4:] == 1  # An object that is in parts has no one box.
    steps = (times - times[:, None]) / WIDTH
    weights = (-steps.square() / 2).exp_() * steps ** torch.arange(3, device=times.device).view(3, 1, 1)
    sums, counts = (weights @ table.flatten(1)).unflatten(2, [count, 5]).split([4, 1], 3)
    (zeroth, first, _), (total, mean, spread) = sums, counts
    spread = spread + 0.03  # A lone frame has no slope.
    smoothed = (spread * zeroth - mean * first) / (total * spread - mean.square()).clamp_(min=1e-9)
    found, is_there = table.split([4, 1], 2)
    return (torch.stack([found, smoothed], 2) + origin.repeat(1, 1, 2)[:, None]) * is_there[..., None]
