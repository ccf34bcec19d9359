"""The frames of a live source that wait for their reader."""

import math
import time
from collections import deque
from collections.abc import Callable
from itertools import islice
from threading import Condition
from typing import NamedTuple

from torchsal.io.source import StoredFrame


class _Waiting(NamedTuple):
    arrival: float
    frame: StoredFrame


class Backlog:
    """A queue from the thread that receives frames to the one that uses them.

    Once it is full, frames are skipped. Those of a recording are not: they come faster than they play, so
    the sender can wait.

    Args:
        most: how many frames it holds.
        may_be_recording: whether the sender could be one.
        is_overdue: says when to wait no longer for the sender.

    Attributes:
        skipped: how many frames were.
        ended: whether the sender has sent its last frame.
        stopped: whether the reader wants no more. Setting it is safe in a signal handler.
    """

    POLL = 0.05  # Seconds after which a wait looks at `stopped`.
    PACE_SECONDS = 2.0  # The sender's pace is judged over this long.
    FAST = 1.5  # A recording comes at least this many times as fast as it plays.

    def __init__(self, most: int, may_be_recording: bool, is_overdue: Callable[[], bool] = lambda: False) -> None:
        self.most, self.may_be_recording, self._is_overdue = most, may_be_recording, is_overdue
        self.skipped, self.ended, self.stopped = 0, False, False
        self._queue: deque[_Waiting] = deque()
        self._recent: deque[tuple[float, float]] = deque()
        self._changed, self._fast_until = Condition(), 0.0

    def is_recording(self) -> bool:
        """Return whether frames come faster than they play, or have all come."""
        return self.may_be_recording and (self.ended or time.monotonic() < self._fast_until)

    def _note_pace(self, now: float, shown: float) -> None:
        self._recent.append((now, shown))
        while self._recent[0][0] < now - self.PACE_SECONDS:
            self._recent.popleft()
        then, shown_then = self._recent[0]
        least = 0 if len(self._queue) >= self.most else self.PACE_SECONDS / 4  # A few frames often come at once.
        if shown - shown_then > self.FAST * max(now - then, least):
            self._fast_until = now + self.PACE_SECONDS / 2

    def _keep(self, places: set[int]) -> None:
        """Skip the frames that are not at these `places`. The last must be. A skipped frame passes on its seam."""
        waiting, self._queue, resumed = self._queue, deque(), False
        for place, (arrival, frame) in enumerate(waiting):
            resumed = resumed or frame.glitch == "resumed"
            if place in places:
                self._queue.append(
                    _Waiting(arrival, frame._replace(glitch=frame.glitch or "resumed") if resumed else frame)
                )
                resumed = False
        self.skipped += len(waiting) - len(self._queue)

    def put(self, frame: StoredFrame) -> None:
        with self._changed:
            self._note_pace(time.monotonic(), float(frame.stamp.time))
            if self.is_recording():
                while len(self._queue) >= self.most and not self.stopped:
                    self._fast_until = time.monotonic() + self.PACE_SECONDS
                    self._changed.wait(self.POLL)
            if self.stopped:
                return
            self._queue.append(_Waiting(time.monotonic(), frame))
            if len(self._queue) > self.most:
                self._keep(set(range(len(self._queue) - 1, -1, -2)))
            self._changed.notify_all()

    def end(self) -> None:
        with self._changed:
            self.ended = True
            self._changed.notify_all()

    def _expects_more(self) -> bool:
        return not (self.ended or self.stopped or self._is_overdue())

    def is_over(self) -> bool:
        """Return whether no frame is left, and none will come."""
        return not self._expects_more() and not self._queue

    def oldest(self) -> float:
        """Return when the frame arrived that has waited longest."""
        with self._changed:
            return self._queue[0].arrival if self._queue else math.inf

    def peek(self, count: int, seconds: float = math.inf) -> list[StoredFrame]:
        """Return the first `count` frames, or as many as come within `seconds`, and leave them waiting."""
        deadline = time.monotonic() + seconds
        with self._changed:
            while len(self._queue) < count and self._expects_more() and time.monotonic() < deadline:
                self._changed.wait(min(self.POLL, deadline - time.monotonic()))
            return [frame for _, frame in islice(self._queue, count)]

    def thin(self, most: int, since: float) -> None:
        """Keep an even choice of at `most` frames, from those that arrived `since` then. A recording keeps all."""
        with self._changed:
            if self._queue and not self.is_recording():
                held = len(self._queue)
                first = min(sum(arrival < since for arrival, _ in self._queue), held - 1)
                count = min(most, held - first)
                self._keep({first + (held - first) * (step + 1) // count - 1 for step in range(count)})

    def take(self, most: int) -> tuple[list[float], list[StoredFrame]]:
        """Remove up to `most` frames without waiting. Return when each arrived, and the frames."""
        with self._changed:
            taken = [self._queue.popleft() for _ in range(min(most, len(self._queue)))]
            if self.stopped and time.monotonic() < self._fast_until:  # The rest of a recording could take minutes.
                self._queue.clear()
            self._changed.notify_all()
        return [arrival for arrival, _ in taken], [frame for _, frame in taken]
