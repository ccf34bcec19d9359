"""Names and times the frames of a live source, on one clock through all its connections."""

import math
import time
from datetime import datetime
from fractions import Fraction
from typing import NamedTuple

from torchsal.io.damage import Damage
from torchsal.io.files.decoding import PlaybackClock
from torchsal.io.frames import LiveStamp


class ResumePoint(NamedTuple):
    """Where an earlier run left off, for a source that goes on from there.

    Attributes:
        started: the moment from which its times count.
        frame: a number above those of all its frames.
        time: a time after those of all its frames, in seconds.
        skipped: how many frames it skipped.
        damage: where it lost or patched frames.
    """

    started: datetime
    frame: int
    time: Fraction
    skipped: int
    damage: tuple[Damage, ...]


class Timestamper:
    """Stamps frames as they arrive. After a `resumption`, the first time also counts the seconds since that run.

    Attributes:
        rate: the best guess so far at the frames a second. It says how long the latest frame lasts.
    """

    MAX_DRIFT = 0.01  # The share by which a sender's clock may be slow.
    TICK = Fraction(1, 1000)  # Times of arrival are rounded to this many seconds.

    def __init__(self, rate: Fraction, resumption: ResumePoint | None = None) -> None:
        self.rate, self.resumption = rate, resumption
        self.first: LiveStamp | None = None
        self.last: LiveStamp | None = None
        self.clock: PlaybackClock | None = None
        self.broadcast, self.min_step = False, self.TICK
        self.delay = math.inf  # The seconds from a frame's time to its arrival, where nothing holds it up.

    def begin_connection(self, broadcast: bool, stated_rate: Fraction | None) -> None:
        """Take the next frames' times as unrelated to those before. See `PlaybackClock` for `broadcast`.

        Frames that are timed by their arrival are no faster than a `stated_rate`, since they may be a download.
        """
        self.clock, self.broadcast = None, broadcast
        self.min_step = 1 / stated_rate if stated_rate else self.TICK

    @property
    def next_time(self) -> Fraction:
        """The time of the next frame, if none is lost."""
        if self.last:
            return self.last.time + 1 / self.rate
        return self.resumption.time if self.resumption else Fraction(0)

    def time_now(self) -> Fraction:
        """Return the time of a frame that arrives now."""
        if self.last:
            seconds = time.monotonic() - self.delay
        else:
            seconds = time.time() - self.resumption.started.timestamp() if self.resumption else 0
        return round(seconds / self.TICK) * self.TICK

    def __call__(self, sent: Fraction | None, by_arrival: bool, silence: float) -> LiveStamp:
        """Stamp a frame that has just arrived, by the time at which it was `sent`, or else `by_arrival`.

        `silence` is the seconds for which the sender has just paused.
        """
        last, arrived, duration = self.last, self.time_now(), 1 / self.rate
        if self.clock is None:
            begins = max(arrived, self.next_time)
            self.clock = PlaybackClock((sent or 0) - begins, self.broadcast)
            self.clock.next_time = begins
        if by_arrival and last:
            shown = max(arrived, last.time + self.min_step)
        else:
            shown = self.clock(sent, duration, round(silence / self.TICK) * self.TICK)
        drift = 0 if by_arrival else self.MAX_DRIFT * float(duration)
        self.delay = min(self.delay + drift, time.monotonic() - float(shown))
        number = int(last.name) + 1 if last else self.resumption.frame if self.resumption else 0
        self.last = LiveStamp(f"{number:05d}", shown, duration)
        self.last.arrival = datetime.now().astimezone()
        self.first = self.first or self.last
        return self.last
