"""Finding what passes close in front of a camera that follows something else, such as a post or a bystander."""

from itertools import groupby
from statistics import median

import torch
from torch import Tensor

from ...ops import resize
from ...vision.frames import as_kernel_input

AREA_RATIO = 4.0  # An occluder covers more than this many times the followed object's median area.
MAX_DURATION_SHARE = 0.5  # A passing occluder lasts at most this share of the followed object's frames.
MIN_BORDER_SHARE = 0.9  # A passing occluder touches the frame's border in at least this share of its frames.
CAMERA_CHANGE = 0.08  # The camera has moved if the background's median pixel changes by this share of its mean.

FrameAreas = dict[int, float]
"""The share of the frame that an object covers, for each frame that shows it."""


def _touches_border(maps: Tensor) -> list[bool]:
    border = torch.cat([maps[:, 0], maps[:, -1], maps[:, :, 0], maps[:, :, -1]], 1)
    return (border.amax(1) > 0.5).tolist()


def occluded_frames(maps: Tensor, areas: FrameAreas) -> set[int]:
    """Return the frames in which an object's `(T, h, w)` maps are large and at the border, as an occluder's are."""
    at_border, usual_area = _touches_border(maps), median(areas.values())
    return {frame for frame, area in areas.items() if at_border[frame] and area > AREA_RATIO * usual_area}


def _camera_moved(all_maps: Tensor, video: Tensor, first: int, last: int) -> bool:
    """Return whether the background differs between two frames, beyond a change of exposure."""
    pair = resize(as_kernel_input(video[[first, last]], all_maps), *all_maps.shape[1:]).mean(1)
    background = pair[:, all_maps[[first, last]].amax(0) < 0.5]
    before, after = background / background.mean(1, keepdim=True)
    return bool((before - after).abs().median() > CAMERA_CHANGE)


def passing_frames(maps: Tensor, areas: FrameAreas, followed: FrameAreas, all_maps: Tensor, video: Tensor) -> list[int]:
    """Return the frames in which the object in `maps` is an occluder that the camera passes while it follows another.

    `areas` are this object's, and `followed` the other's. `all_maps` has every object. If the camera is fixed, no frame
    is returned: the same maps then show a near object that really moves.
    """
    at_border, frames = _touches_border(maps), []
    for _, pairs in groupby(enumerate(areas), key=lambda pair: pair[1] - pair[0]):
        run = [frame for _, frame in pairs]  # Consecutive frames that show the object.
        if (
            len(run) <= MAX_DURATION_SHARE * len(followed)
            and max(areas[frame] for frame in run) > AREA_RATIO * median(followed.values())
            and sum(at_border[frame] for frame in run) >= MIN_BORDER_SHARE * len(run)
            and _camera_moved(all_maps, video, run[0], run[-1])
        ):
            frames += run
    return frames
