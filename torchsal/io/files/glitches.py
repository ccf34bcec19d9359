"""Works out which frames a damaged or lost frame spoils, since they are predicted from it."""

from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import av
from av.video.frame import PictureType

from torchsal.io.damage import Glitch
from torchsal.io.frames import Stamp

MAX_B_FRAMES = 16  # The most B-frames in a row that wait for the frame after them.


class StampedFrame(NamedTuple):
    """A decoded `frame` with its `stamp`.

    Attributes:
        is_corrupt: whether the frame's own data is damaged.
        lost_since: the time in seconds from which frames were lost just before it, if any were.
    """

    stamp: Stamp
    frame: av.VideoFrame
    is_corrupt: bool
    lost_since: Fraction | None


def mark_glitches(frames: Iterator[StampedFrame]) -> Iterator[tuple[StampedFrame, Glitch | None]]:
    """Yield each frame with what is wrong with it.

    Damage lasts until the next keyframe. A B-frame mixes the frames around it, so it waits here for the later one.
    """
    b_frames: list[StampedFrame] = []
    patched = False
    for current in frames:
        if current.frame.pict_type == PictureType.B and len(b_frames) < MAX_B_FRAMES:
            b_frames.append(current)
            continue
        lost = any(other.lost_since is not None for other in (*b_frames, current))
        was_patched, patched = patched, current.is_corrupt or ((patched or lost) and not current.frame.key_frame)
        unsteady = was_patched != patched or current.is_corrupt or any(other.is_corrupt for other in b_frames)
        yield from ((other, "unsteady" if unsteady else "patched" if patched else None) for other in b_frames)
        yield current, "patched" if patched else "resumed" if lost else None
        b_frames = []
    yield from ((other, "unsteady" if other.is_corrupt else "patched" if patched else None) for other in b_frames)
