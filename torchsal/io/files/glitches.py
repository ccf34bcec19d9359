"""How far a decoder's damage spreads."""

from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

import av
from av.video.frame import PictureType

from torchsal.io.damage import Glitch
from torchsal.io.source import Stamp


class Shown(NamedTuple):
    """A `frame`, whether it is itself `hurt`, and the time since which frames were lost just before it, if any were."""

    stamp: Stamp
    frame: av.VideoFrame
    hurt: bool
    lost_since: Fraction | None


def with_glitches(frames: Iterator[Shown], most_between: int = 16) -> Iterator[tuple[Shown, Glitch | None]]:
    """Yield each frame with what is wrong with it.

    Damage lasts until the next keyframe. A B-frame mixes the frames around it, so it waits here for the later one.
    """
    between: list[Shown] = []
    patched = False
    for shown in frames:
        if shown.frame.pict_type == PictureType.B and len(between) < most_between:
            between.append(shown)
            continue
        lost = any(one.lost_since is not None for one in (*between, shown))
        before, patched = patched, shown.hurt or ((patched or lost) and not shown.frame.key_frame)
        unsteady = before != patched or shown.hurt or any(one.hurt for one in between)
        yield from ((one, "unsteady" if unsteady else "patched" if patched else None) for one in between)
        yield shown, "patched" if patched else "resumed" if lost else None
        between = []
    yield from ((one, "unsteady" if one.hurt else "patched" if patched else None) for one in between)
