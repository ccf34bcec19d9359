"""The frames of a live source that wait for their reader."""

import time
from collections import deque
from itertools import islice
from threading import Condition
from typing import NamedTuple

from torchsal.io.source import StoredFrame


class _Waiting(NamedTuple):
    arrival: float
    frame: StoredFrame


class Backlog:
    """A queue from the thread that receives frames to the one that uses them.

    If its reader falls behind, frames are skipped. Those of a recording are not: they come faster than they play, so
    the sender can wait.

    Args:
        most: how many frames it holds.
        patience: the seconds for which a frame may wait once its batch is whole.
        may_be_recording: whether the sender could be one.

    Attributes:
        skipped: how many frames were.
        ended: whether the sender has sent its last frame.
        stopped: whether the reader wants no more. Setting it is safe in a signal handler.
    """

    POLL = 0.05  # Seconds after which a wait looks at `stopped`.
    PACE_SECONDS = 2.0  # The sender's pace is judged over this long.
    CATCHING_UP = 4.0  # The reader has this many seconds to catch up with what came while it was starting.
    FAST = 1.5  # A recording comes at least this many times as fast as it plays.

    def __init__(self, most: int, patience: float, may_be_recording: bool) -> None:
        self.most, self.patience, self.may_be_recording = most, patience, may_be_recording
        self.skipped, self.ended, self.stopped = 0, False, False
        self._queue: deque[_Waiting] = deque()
        self._recent: deque[tuple[float, float]] = deque()
        self._changed, self._fast_until, self._began = Condition(), 0.0, float("inf")

    def _is_recording(self) -> bool:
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
            if self._is_recording():
                while len(self._queue) >= self.most and not self.stopped:
                    self._fast_until = time.monotonic() + self.PACE_SECONDS
                    self._changed.wait(self.POLL)
            self._queue.append(_Waiting(time.monotonic(), frame))
            if len(self._queue) > self.most and not self.stopped:
                self._keep(set(range(len(self._queue) - 1, -1, -2)))
            self._changed.notify_all()

    def end(self) -> None:
        with self._changed:
            self.ended = True
            self._changed.notify_all()

    def peek(self, count: int, seconds: float | None) -> list[StoredFrame]:
        """Return the first `count` frames, or as many as come within `seconds`, and leave them waiting."""
        deadline = time.monotonic() + (float("inf") if seconds is None else seconds)
        with self._changed:
            while len(self._queue) < count and not (self.ended or self.stopped) and time.monotonic() < deadline:
                self._changed.wait(self.POLL)
            return [self._queue[place].frame for place in range(min(count, len(self._queue)))]

    def take(self, count: int, seconds: float | None = None) -> list[StoredFrame]:
        """Remove and return what `peek` would. If those have waited too long, they are an even choice from all."""
        with self._changed:
            count, held = len(self.peek(count, seconds)), len(self._queue)
            now = time.monotonic()
            self._began = min(self._began, now)
            is_late = held > count and now - self._queue[count - 1].arrival > self.patience
            if is_late and not self._is_recording() and now - self._began >= self.CATCHING_UP:
                self._keep({held * (step + 1) // count - 1 for step in range(count)})
            elif is_late and self._is_recording() and self.stopped:  # The rest of a recording could take minutes.
                self._queue = deque(islice(self._queue, count))
            self._changed.notify_all()
            return [self._queue.popleft().frame for _ in range(count)]
