"""What passes close before a camera that follows something else, such as a post or a bystander."""

from itertools import groupby
from statistics import median

import torch
from torch import Tensor

from ...ops import resize
from ...vision.frames import as_kernel_input

LOOMING = 4.0  # What is close to the camera covers this many times the followed object's usual area.
BRIEF = 0.5  # It is seen for at most this share of that object's time,
CUT_OFF = 0.9  # and reaches the frame's edge in this share of its own frames.
OTHER_GROUND = 0.08  # The camera has moved on if the ground's median pixel changes by this share of its mean.

Areas = dict[int, float]
"""The share of the frame that an object covers, for each frame that shows it."""


def _at_edge(maps: Tensor) -> list[bool]:
    edges = torch.cat([maps[:, 0], maps[:, -1], maps[:, :, 0], maps[:, :, -1]], 1)
    return (edges.amax(1) > 0.5).tolist()


def looming(maps: Tensor, areas: Areas) -> set[int]:
    """Return the frames in which an object's `(T, h, w)` maps may have passed to something that hides it."""
    at_edge, usual = _at_edge(maps), median(areas.values())
    return {frame for frame, area in areas.items() if at_edge[frame] and area > LOOMING * usual}


def _camera_moved(marked: Tensor, video: Tensor, first: int, last: int) -> bool:
    """Whether two frames differ where neither is `marked`, beyond a change of exposure."""
    pair = resize(as_kernel_input(video[[first, last]], marked), *marked.shape[1:]).mean(1)
    ground = pair[:, marked[[first, last]].amax(0) < 0.5]
    before, after = ground / ground.mean(1, keepdim=True)
    return bool((before - after).abs().median() > OTHER_GROUND)


def _stays(areas: Areas) -> list[list[int]]:
    """Return each run of frames in which an object is seen without a break."""
    runs = groupby(enumerate(areas), key=lambda pair: pair[1] - pair[0])
    return [[frame for _, frame in run] for _, run in runs]


def swept_past(maps: Tensor, areas: Areas, followed: Areas, marked: Tensor, video: Tensor) -> list[int]:
    """Return the frames in which the camera sweeps past the thing in `maps`, while it keeps to `followed`.

    `marked` holds every object. Before a fixed camera the same picture is a near thing that moves, and that stays.
    """
    at_edge = _at_edge(maps)

    def is_passed(stay: list[int]) -> bool:
        return (
            len(stay) <= BRIEF * len(followed)
            and max(areas[frame] for frame in stay) > LOOMING * median(followed.values())
            and sum(at_edge[frame] for frame in stay) >= CUT_OFF * len(stay)
            and _camera_moved(marked, video, stay[0], stay[-1])
        )

    return [frame for stay in _stays(areas) if is_passed(stay) for frame in stay]
