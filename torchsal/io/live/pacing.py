"""Keeps the reader of a live source within its lag, by hurrying it, then by a longer stride, then by skipping."""

import math
import time
from collections import deque

from torchsal.io.frames import StoredFrame
from torchsal.io.live.frame_queue import FrameQueue


class Pacer:
    """Gives frames to a reader that gathers some, works on them, and then tells `mark_done` how many are done.

    A frame may come just as such a round of work begins. It waits for that round and then for its own, so a round may
    take about half the lag. A recording is neither hurried nor skipped.

    Attributes:
        lag: the seconds from a frame's arrival within which it should be done.
        least_stride: the reader should analyse at most one in this many of the frames that it is given.
    """

    ROUND_SHARE = 0.45  # The share of the lag that a round may take.
    MARGIN_SHARE = 0.1  # The share of the lag that is left for writing, and for a round that is slower than the last.
    ESTIMATE_DECAY = 0.8  # The estimate of a round's seconds falls to no less than this share of itself in one round.
    MIN_ROUND_FRAMES = 4  # A round keeps at least this many frames, since nothing can be tracked in fewer.
    STARTUP_SECONDS = 4.0  # The reader has this many seconds to catch up with what came while it was starting.
    MOST_STRIDE = 3  # The highest `least_stride`. A longer one saves too little.
    THIN_SHARE = 0.5  # If under this share of the frames are kept, the stride is 2. A longer one would lose objects.
    EASY_SHARE = 0.55  # A round is easy if it takes under this share of the time that it may.
    EASY_ROUNDS = 5  # `least_stride` falls after this many easy rounds in a row.

    def __init__(self, queue: FrameQueue, lag: float) -> None:
        self.queue, self.lag = queue, lag
        self.pending: deque[float] = deque()  # When each frame arrived that was given and is not done.
        self.round_estimate = lag / 3
        self.start_time, self.given_at = math.inf, 0.0
        self.given_count = self.done_count = 0  # The frames that were given in this round, and those that are done.
        self.empty_calls = 0  # How many calls in a row gave no frames.
        self.least_stride, self.easy_rounds = 1, 0

    def mark_done(self, count: int) -> None:
        self.done_count += count
        for _ in range(count):
            self.pending.popleft()

    def _adapt_stride(self, round_seconds: float) -> None:
        allowed = self.ROUND_SHARE * self.lag
        self.easy_rounds = self.easy_rounds + 1 if round_seconds < self.EASY_SHARE * allowed else 0
        if self.queue.is_recording():
            self.least_stride = 1
        elif round_seconds > allowed:
            self.least_stride = min(self.least_stride + 1, self.MOST_STRIDE)
        elif self.easy_rounds >= self.EASY_ROUNDS:
            self.least_stride, self.easy_rounds = max(self.least_stride - 1, 1), 0

    def _end_round(self, now: float) -> None:
        """Learn from the round that has just ended, and skip what the next one has no time for."""
        round_seconds, count, self.given_count = now - self.given_at, self.given_count, 0
        self.round_estimate = max(round_seconds, self.ESTIMATE_DECAY * self.round_estimate)
        self._adapt_stride(round_seconds)
        waiting = len(self.queue)
        slack = self.MARGIN_SHARE * self.lag
        if now - self.start_time < self.STARTUP_SECONDS:
            return
        affordable = max(int(count * self.ROUND_SHARE * self.lag / max(round_seconds, 1e-6)), self.MIN_ROUND_FRAMES)
        if self.queue.oldest_arrival() < self.given_at - 2 * slack:  # The last round left frames behind.
            affordable = min(affordable, count)
        self.queue.thin(affordable, since=now - max(self.lag - round_seconds, round_seconds) - slack)
        if len(self.queue) < self.THIN_SHARE * waiting:
            self.least_stride = 2

    def _spare_seconds(self) -> float:
        """Return the seconds for which the next round can still be put off."""
        if self.queue.is_recording():
            return FrameQueue.POLL_SECONDS
        oldest = next((arrival for arrival in self.pending if arrival < math.inf), math.inf)
        return oldest + (1 - self.MARGIN_SHARE) * self.lag - self.round_estimate - time.monotonic()

    def next_frames(self, max_count: int) -> list[StoredFrame] | None:
        """Return up to `max_count` frames, or none to hurry the reader into a round, or None after the last frame.

        After one empty list, the reader may still hold back its latest frames. A second in a row asks for all results.
        """
        now = time.monotonic()
        self.start_time = min(self.start_time, now)
        if self.empty_calls > 1:  # What is still not done waits for something else than time.
            self.pending = deque([math.inf] * len(self.pending))
        if self.done_count and self.given_count:
            self._end_round(now)
            max_count *= self._spare_seconds() > 0  # What that round has left waiting cannot last through another.
        while not self.queue.is_over() and not self.queue.peek(1, 0) and (seconds := self._spare_seconds()) > 0:
            self.queue.peek(1, seconds)
        if self.queue.is_over():
            return None
        arrivals, frames = self.queue.take(max_count)
        self.pending += arrivals
        self.empty_calls = 0 if frames else self.empty_calls + 1
        self.given_count, self.done_count, self.given_at = self.given_count + len(frames), 0, time.monotonic()
        return frames
