"""Keeps the reader of a live source within its lag, by hurrying it, and by skipping frames if that is not enough."""

import math
import time
from collections import deque

from torchsal.io.live.frame_queue import Backlog
from torchsal.io.source import StoredFrame


class Pacer:
    """Gives frames to a reader that gathers some, works on them, and then says how many are `done`.

    A frame may come just as such a round of work begins. It waits for that round and then for its own, so a round may
    take about half the lag. A recording is neither hurried nor skipped.

    Attributes:
        lag: the seconds from a frame's arrival within which it should be done.
    """

    ROUND = 0.45  # The share of the lag that a round may take.
    MARGIN = 0.1  # The share that is left for writing, and for a round that takes longer than the last.
    FADING = 0.8  # A round is expected to take as long as the last, or this share of what was expected of that.
    LEAST_FRAMES = 4  # In a round. With fewer, nothing can be followed.
    CATCHING_UP = 4.0  # The reader has this many seconds to catch up with what came while it was starting.

    def __init__(self, backlog: Backlog, lag: float) -> None:
        self.backlog, self.lag = backlog, lag
        self.pending: deque[float] = deque()  # When each frame arrived that was given and is not done.
        self.expected = lag / 3
        self.began, self.given_at = math.inf, 0.0
        self.fresh = self.finished = self.hurried = 0  # Frames given and done in this round, and hurries in a row.

    def done(self, count: int) -> None:
        self.finished += count
        for _ in range(count):
            self.pending.popleft()

    def end_round(self, now: float) -> None:
        """Learn from the round that has just ended, and skip what the next one has no time for."""
        took, count, self.fresh = now - self.given_at, self.fresh, 0
        self.expected, slack = max(took, self.FADING * self.expected), self.MARGIN * self.lag
        if now - self.began < self.CATCHING_UP:
            return
        room = max(int(count * self.ROUND * self.lag / max(took, 1e-6)), self.LEAST_FRAMES)
        if self.backlog.oldest() < self.given_at - 2 * slack:  # The last round left frames behind.
            room = min(room, count)
        self.backlog.thin(room, since=now - max(self.lag - took, took) - slack)

    def patience(self) -> float:
        """Return the seconds for which the next round can still be put off."""
        if self.backlog.is_recording():
            return Backlog.POLL
        oldest = next((arrival for arrival in self.pending if arrival < math.inf), math.inf)
        return oldest + (1 - self.MARGIN) * self.lag - self.expected - time.monotonic()

    def next(self, most: int) -> list[StoredFrame] | None:
        """Return up to `most` frames, or none to hurry the reader into a round, or None after the last frame.

        A first hurry may leave the latest frames waiting for more. A second in a row asks for all.
        """
        now = time.monotonic()
        self.began = min(self.began, now)
        if self.hurried > 1:  # What is still not done waits for something else than time.
            self.pending = deque([math.inf] * len(self.pending))
        if self.finished and self.fresh:
            self.end_round(now)
            most *= self.patience() > 0  # What that round has left waiting cannot last through another.
        while not self.backlog.is_over() and not self.backlog.peek(1, 0) and (seconds := self.patience()) > 0:
            self.backlog.peek(1, seconds)
        if self.backlog.is_over():
            return None
        arrivals, frames = self.backlog.take(most)
        self.pending += arrivals
        self.hurried = 0 if frames else self.hurried + 1
        self.fresh, self.finished, self.given_at = self.fresh + len(frames), 0, time.monotonic()
        return frames
