"""Reads a pipe, a camera or a server, as its frames come."""

import math
import time
import warnings
from collections.abc import Callable, Generator
from contextlib import closing
from datetime import datetime, timedelta
from fractions import Fraction
from itertools import chain, pairwise
from pathlib import Path
from statistics import median
from threading import Thread

from torchsal.io.colour.display import VideoPixels
from torchsal.io.damage import Damage, DamageWarning, MissedFootage, note
from torchsal.io.errors import FileError
from torchsal.io.files.glitches import with_glitches
from torchsal.io.live.addresses import EXPECTED, SCHEMES, AddressPath, scheme_of, without_secrets
from torchsal.io.live.frame_queue import Backlog
from torchsal.io.live.pacing import Pacer
from torchsal.io.live.receiving import Receiver
from torchsal.io.live.timestamps import ResumePoint, Stamper
from torchsal.io.source import WHOLE, LiveStamp, Part, Pixels, Source, StoredFrame

LAG = 2.0
"""The default for the seconds by which a live source's results may be late."""


def _warn(text: str) -> None:
    warnings.warn(text, DamageWarning, stacklevel=2)


class LiveSource(Source):
    """`-`, a FIFO, a camera device or an address, which a thread receives from now until `close`. See `Source`.

    Times count from the first frame. Names count the frames that arrived, so a skipped one leaves a gap. `count` is
    only a guess.

    Args:
        source: as it was typed. `path` holds no secrets.
        rate: the frame rate of a piped stream that has none of its own.
        part: the seconds to give, from the first frame. Its end comes even if the source stays away.
        lag: the seconds within which its reader means to be done with a frame.
        tell: takes a line on a lost connection or on skipped frames, on any thread.
        keeps_failure: whether an error after the first frame only ends the frames, and is left in `failure`.
        resumption: an earlier run, whose names, times and losses go on.

    Attributes:
        started: the moment from which times count.
        may_be_recording: whether it is of a kind that can also send a file: a pipe or a web server.
    """

    HELD_PIXELS, HELD_SECONDS = 200_000_000, 12  # The most that may wait.
    RATE_FRAMES, RATE_SECONDS = 8, 2.0  # The rate is measured over the first of these to pass.
    GRACE = 5.0  # Seconds past the part's end for which an open connection may still send the last frames.

    pacer: Pacer

    def __init__(
        self,
        source: str,
        rate: Fraction,
        part: Part = WHOLE,
        lag: float = LAG,
        tell: Callable[[str], None] = _warn,
        keeps_failure: bool = False,
        resumption: ResumePoint | None = None,
    ) -> None:
        scheme = scheme_of(source)
        self.path: Path = AddressPath(without_secrets(source)) if scheme else Path(source)
        if scheme and scheme not in SCHEMES:
            raise FileError(f"{self.path}: expected {EXPECTED}")
        self.files, self.part, self._tell, self._keeps_failure = [], part, tell, keeps_failure
        self.damage, self._skipped_before = ([*resumption.damage], resumption.skipped) if resumption else ([], 0)
        self.failure: Exception | None = None
        self._end_is_due = math.inf  # By `time.monotonic`.
        self._is_closed = False
        self.may_be_recording = scheme in ("http", "https") or source == "-" or Path(source).is_fifo()
        self._backlog = Backlog(self.RATE_FRAMES, self.may_be_recording, self._is_overdue)
        self.pacer, self._stamper = Pacer(self._backlog, lag), Stamper(rate, resumption)
        self._receiver = Receiver(source, self.path, self._stamper, tell, lambda: self._backlog.stopped)
        self._thread = Thread(target=self._receive, name="torchsal-live", daemon=True)  # A pipe's read cannot be ended.
        self._thread.start()
        try:
            if not self._backlog.peek(1):
                raise self.failure or FileError(f"{self.path}: ended before its first frame")
            self.rate = self._stamper.rate = self._measured_rate()
        except BaseException:
            self.stop()
            raise
        assert self._receiver.display and self._stamper.first
        self.size, self.has_true_times = self._receiver.display.size, self._receiver.has_true_times
        self.started: datetime = self._stamper.first.arrival - timedelta(seconds=float(self._stamper.first.time))
        self.count = max(round(((part.end or 3600) - (part.start or 0)) * self.rate), 1)

    @property
    def skipped(self) -> int:
        """How many frames were left out in this run because their reader was behind."""
        return self._backlog.skipped

    def damage_so_far(self) -> list[Damage]:
        places = list(self.damage)
        if not self._is_closed and (self._receiver.is_away or self._is_overdue()):
            since, until = self._stamper.expected, min(self._stamper.time_now(), self._bounds()[1])
            if until > since:
                note(places, Damage("lost", since, until))
        return places

    def missed(self) -> MissedFootage:
        return MissedFootage.of(self._skipped_before + self.skipped, self.damage_so_far())

    def stop(self) -> None:
        """End the source after the frames that have arrived. A signal handler may call this."""
        self._backlog.stopped = True

    def close(self) -> None:
        self.damage, self._is_closed = self.damage_so_far(), True
        self.stop()
        self._thread.join(0.5)

    def _bounds(self) -> tuple[Fraction, Fraction]:
        """Return the part's, in the frames' times."""
        (start, end), origin = self.part.bounds(), self._stamper.first.time if self._stamper.first else 0
        return origin + start, origin + end

    def _is_overdue(self) -> bool:
        """Return whether the part's end has passed, without a frame to say so."""
        return time.monotonic() > self._end_is_due + (0 if self._receiver.is_away else self.GRACE)

    def _measured_rate(self) -> Fraction:
        """Return the rate that the stream states if its first frames bear that out, or else theirs."""
        times = [frame.stamp.time for frame in self._backlog.peek(self.RATE_FRAMES, self.RATE_SECONDS)]
        steps, stated = [later - earlier for earlier, later in pairwise(times)][-5:], self._stamper.rate
        if steps and not 0.9 < median(steps) * stated < 1.1:
            return max(1 / median(steps), Fraction(1, 100)).limit_denominator(100)
        return stated

    def _receive(self) -> None:
        receiver, gaps = self._receiver, 0
        try:
            for (stamp, frame, _, lost_since), glitch in with_glitches(receiver.frames()):
                assert receiver.display and isinstance(stamp, LiveStamp)
                start, end = self._bounds()
                if lost_since is not None and lost_since < end:
                    gaps += 1
                    note(self.damage, Damage("lost", lost_since, min(stamp.time, end)))
                if stamp.time >= end:
                    break
                if glitch in ("patched", "unsteady"):
                    note(self.damage, Damage("patched", stamp.time, stamp.time + stamp.duration))
                if stamp.time >= start:
                    in_time = int(self.HELD_SECONDS * self._stamper.rate)
                    most = min(self.HELD_PIXELS // (frame.width * frame.height), in_time)
                    self._backlog.most, stamp.gaps_before = max(most, 2 * self.RATE_FRAMES), gaps
                    self._end_is_due = math.inf  # A recording waits here for its reader.
                    self._backlog.put(StoredFrame(stamp, VideoPixels(frame, receiver.display), glitch))
                self._end_is_due = time.monotonic() + float(end - stamp.time)
        except Exception as error:
            self.failure = error
        finally:
            self._end_is_due = math.inf
            self._backlog.end()

    def _at_measured_rate(self, frame: StoredFrame) -> StoredFrame:
        """Give a frame its duration, which was not yet known when the first frames arrived."""
        stamp = LiveStamp(frame.stamp.name, frame.stamp.time, 1 / self.rate)
        vars(stamp).update(vars(frame.stamp))
        return frame._replace(stamp=stamp)

    def batches(self, length: int) -> Generator[list[StoredFrame], None, None]:
        """Yield up to `length` frames as they come, or none if results are due now. Tell `pacer` which are done."""
        told = False
        try:
            while (frames := self.pacer.next(length)) is not None:
                if self.skipped and not told:
                    self._tell(f"{self.path}: frames come faster than they are analysed, so some are skipped")
                    told = True
                yield list(map(self._at_measured_rate, frames))
        finally:
            self.close()
        if self.failure and not self._keeps_failure:
            raise self.failure

    def stored(self) -> Generator[StoredFrame, None, None]:
        with closing(self.batches(1)) as batches:
            for frame in chain.from_iterable(batches):
                self.pacer.done(1)
                yield frame

    def glimpses(self, stride: int) -> Generator[tuple[int, Pixels], None, None]:
        yield from ()
