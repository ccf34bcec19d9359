"""How a shot is divided into windows."""

from numbers import Integral
from typing import NamedTuple

WINDOW, OVERLAP = 128, 24
LEAST_WINDOW = 16  # A shorter one is filled up with frames from before it.
LIVE_OVERLAP = 6  # Enough for the ids to see a little ahead. More would cost a live source too much time.


class WindowPlan(NamedTuple):
    """Each window has, in this order, some frames of `context`, its `advance`, and its `overlap`.

    Attributes:
        context: frames that have their results already, and are analysed again for the others' sake.
        advance: frames whose results are final after this window.
        overlap: frames that begin the next window's advance. One window fades into the other over them.
        batch: the most frames that may be read at once.
        spare: the frames by which later stages may hold results back, or None for any number.
    """

    context: int
    advance: int
    overlap: int
    batch: int
    spare: int | None


def plan_windows(window: int, overlap: int, lag: int | None, fixed: int | None = None) -> WindowPlan:
    """Return the plan for these arguments of `stream`, and a model that takes a `fixed` number of frames, if any."""
    if not 0 < 2 * overlap <= window:
        raise ValueError(f"expected an overlap from 1 to half the window of {window}, got {overlap}")
    if lag is not None and (not isinstance(lag, Integral) or lag < 0):
        raise ValueError(f"expected a lag as a number of frames from 0, got {lag!r}")
    window = min(window, fixed or window)
    if lag is None:
        overlap = min(overlap, window // 2)
        return WindowPlan(0, window - overlap, overlap, window - overlap, None)
    # A window's first frame waits for its last, and for the rest of that one's batch.
    batch = max(lag // 8, 1)
    waiting = min(window, lag + 2 - batch)
    overlap = min(overlap, waiting // 2, LIVE_OVERLAP)
    context = max(min(LEAST_WINDOW, window) - waiting, 0)
    return WindowPlan(context, waiting - overlap, overlap, batch, lag + 2 - batch - waiting)
