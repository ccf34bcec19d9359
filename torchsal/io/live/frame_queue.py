"""The frames of a live source that wait for their reader."""

import math
import time
from collections import deque
from collections.abc import Callable
from itertools import islice
from threading import Condition

from torchsal.io.frames import StoredFrame


class FrameQueue:
    """A queue from the thread that receives frames to the one that uses them.

    Once it is full, frames are skipped. Those of a recording are not: they come faster than they play, so
    the sender can wait.

    Args:
        capacity: how many frames it holds.
        may_be_recording: whether the sender could be playing a file.
        is_overdue: says when to wait no longer for the sender.

    Attributes:
        skipped: how many frames were skipped.
        ended: whether the sender has sent its last frame.
        stopped: whether the reader wants no more. Setting it is safe in a signal handler.
    """

    POLL_SECONDS = 0.05  # A wait checks `stopped` at intervals of this many seconds.
    PACE_SECONDS = 2.0  # The sender's pace is judged over this many seconds.
    RECORDING_SPEED = 1.5  # A recording comes at least this many times as fast as it plays.

    def __init__(self, capacity: int, may_be_recording: bool, is_overdue: Callable[[], bool] = lambda: False) -> None:
        self.capacity, self.may_be_recording, self._is_overdue = capacity, may_be_recording, is_overdue
        self.skipped, self.ended, self.stopped = 0, False, False
        self._queue: deque[tuple[float, StoredFrame]] = deque()  # Each frame after the time of its arrival.
        self._recent: deque[tuple[float, float]] = deque()
        self._changed, self._fast_until = Condition(), 0.0

    def __len__(self) -> int:
        return len(self._queue)

    def is_recording(self) -> bool:
        """Return whether frames come faster than they play, or have all come."""
        return self.may_be_recording and (self.ended or time.monotonic() < self._fast_until)

    def _update_pace(self, now: float, frame_time: float) -> None:
        self._recent.append((now, frame_time))
        while self._recent[0][0] < now - self.PACE_SECONDS:
            self._recent.popleft()
        then, frame_time_then = self._recent[0]
        is_full = len(self._queue) >= self.capacity
        min_seconds = 0 if is_full else self.PACE_SECONDS / 4  # A few frames often come at once.
        if frame_time - frame_time_then > self.RECORDING_SPEED * max(now - then, min_seconds):
            self._fast_until = now + self.PACE_SECONDS / 2

    def _keep_only(self, indices: set[int]) -> None:
        """Skip all frames but those at `indices`, which include the last. A `resumed` mark moves to the next kept."""
        waiting, self._queue, resumed = self._queue, deque(), False
        for index, (arrival, frame) in enumerate(waiting):
            resumed = resumed or frame.glitch == "resumed"
            if index in indices:
                kept = frame._replace(glitch=frame.glitch or "resumed") if resumed else frame
                self._queue.append((arrival, kept))
                resumed = False
        self.skipped += len(waiting) - len(self._queue)

    def put(self, frame: StoredFrame) -> None:
        """Add a frame. If the queue is full, wait if it is a recording, or else skip every other frame."""
        with self._changed:
            self._update_pace(time.monotonic(), float(frame.stamp.time))
            if self.is_recording():
                while len(self._queue) >= self.capacity and not self.stopped:
                    self._fast_until = time.monotonic() + self.PACE_SECONDS
                    self._changed.wait(self.POLL_SECONDS)
            if self.stopped:
                return
            self._queue.append((time.monotonic(), frame))
            if len(self._queue) > self.capacity:
                self._keep_only(set(range(len(self._queue) - 1, -1, -2)))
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

    def oldest_arrival(self) -> float:
        """Return when the frame arrived that has waited longest."""
        with self._changed:
            return self._queue[0][0] if self._queue else math.inf

    def peek(self, count: int, seconds: float = math.inf) -> list[StoredFrame]:
        """Return the first `count` frames, or as many as come within `seconds`, and leave them waiting."""
        deadline = time.monotonic() + seconds
        with self._changed:
            while len(self._queue) < count and self._expects_more() and time.monotonic() < deadline:
                self._changed.wait(min(self.POLL_SECONDS, deadline - time.monotonic()))
            return [frame for _, frame in islice(self._queue, count)]

    def thin(self, max_count: int, since: float) -> None:
        """Keep up to `max_count` evenly spaced frames of those that arrived `since` then. A recording keeps all."""
        with self._changed:
            if self._queue and not self.is_recording():
                length = len(self._queue)
                first = min(sum(arrival < since for arrival, _ in self._queue), length - 1)
                count = min(max_count, length - first)
                self._keep_only({first + (length - first) * (step + 1) // count - 1 for step in range(count)})

    def take(self, max_count: int) -> tuple[list[float], list[StoredFrame]]:
        """Remove up to `max_count` frames without waiting. Return when each arrived, and the frames."""
        with self._changed:
            taken = [self._queue.popleft() for _ in range(min(max_count, len(self._queue)))]
            if self.stopped and time.monotonic() < self._fast_until:  # The rest of a recording could take minutes.
                self._queue.clear()
            self._changed.notify_all()
        return [arrival for arrival, _ in taken], [frame for _, frame in taken]
