"""Each object's amodal box, which includes its hidden parts, smoothed along its track."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .occlusion import DETECTED, TrackPositions, as_boxes

SIGMA = 3.0  # The deviation, in frames, of the Gaussian weights with which a straight line is fitted to each side.


def amodal_boxes(located: TrackPositions, columns: Tensor, count: int, times: Tensor, origin: Tensor) -> Tensor:
    """Return `(T, count, 2, 4)` boxes on the screen: as located in each frame, and smoothed. Zeros stand for none.

    Args:
        located: each frame's tracks.
        columns: `(R,)` each track's object in the result, from 1, or 0 to leave it out.
        count: the number of objects.
        times: `(T,)` as in `State`.
        origin: `(T, 1, 2)` where the ground's origin lies on the screen.
    """
    index = (2 * columns[located.tracks] + (located.occluders != DETECTED)) * located.is_valid
    rows = F.pad(as_boxes(located.positions), [0, 1], value=1)
    table = rows.new_zeros(len(rows), 2 * count + 2, 5).scatter_add_(1, index[..., None].expand_as(rows), rows)
    detected, hidden = table[:, 2:].unflatten(1, [count, 2]).unbind(2)
    table = torch.where(detected[..., 4:] > 0, detected, hidden)
    table *= table[..., 4:] == 1  # An object that is in parts has no one box.

    # Weighted least squares, from the zeroth, first and second moments in time.
    steps = (times - times[:, None]) / SIGMA
    weights = (-steps.square() / 2).exp_() * steps ** torch.arange(3, device=times.device).view(3, 1, 1)
    box_moments, time_moments = (weights @ table.flatten(1)).unflatten(2, [count, 5]).split([4, 1], 3)
    (box_0, box_1, _), (time_0, time_1, time_2) = box_moments, time_moments
    time_2 = time_2 + 0.03  # A lone frame has no slope.
    smoothed = (time_2 * box_0 - time_1 * box_1) / (time_0 * time_2 - time_1.square()).clamp_(min=1e-9)
    boxes, has_box = table.split([4, 1], 2)
    return (torch.stack([boxes, smoothed], 2) + origin.repeat(1, 1, 2)[:, None]) * has_box[..., None]
