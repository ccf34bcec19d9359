"""Reads a pipe, a camera or a server, as its frames come."""

import math
import time
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from datetime import datetime, timedelta
from fractions import Fraction
from itertools import chain, pairwise
from pathlib import Path
from statistics import median
from threading import Thread

from torchsal.io.colour.display import VideoPixels
from torchsal.io.damage import Damage, DamageWarning, MissedFootage, add_damage
from torchsal.io.errors import FileError
from torchsal.io.files.decoding import mark_glitches
from torchsal.io.frames import LiveStamp, Pixels, StoredFrame
from torchsal.io.live.addresses import EXPECTED_ADDRESS, SCHEMES, AddressPath, address_scheme, redact_address
from torchsal.io.live.frame_queue import FrameQueue
from torchsal.io.live.pacing import Pacer
from torchsal.io.live.receiving import Receiver
from torchsal.io.live.timestamps import ResumePoint, Timestamper
from torchsal.io.part import Part
from torchsal.io.source import Source

WHOLE_CLIP = Part()
DEFAULT_LAG = 2.0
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
        notify: called with a line on a lost connection or on skipped frames, on any thread.
        keeps_failure: whether an error after the first frame only ends the frames, and is left in `failure`.
        resumption: an earlier run, whose names, times and losses go on.

    Attributes:
        started: the moment from which times count.
        may_be_recording: whether it is of a kind that can also send a file: a pipe or a web server.
    """

    MAX_QUEUED_PIXELS = 200_000_000  # The most pixels that may wait in the queue.
    MAX_QUEUED_SECONDS = 12  # The most seconds of frames that may wait in the queue.
    RATE_FRAMES = 8  # The frame rate is measured over this many frames.
    RATE_SECONDS = 2.0  # The longest wait, in seconds, for the frames over which the rate is measured.
    GRACE_SECONDS = 5.0  # An open connection may still send the part's last frames this many seconds after its end.

    pacer: Pacer
    has_previews = True

    def __init__(
        self,
        source: str,
        rate: Fraction,
        part: Part = WHOLE_CLIP,
        lag: float = DEFAULT_LAG,
        notify: Callable[[str], None] = _warn,
        keeps_failure: bool = False,
        resumption: ResumePoint | None = None,
    ) -> None:
        scheme = address_scheme(source)
        self.path: Path = AddressPath(redact_address(source)) if scheme else Path(source)
        if scheme and scheme not in SCHEMES:
            raise FileError(f"{self.path}: expected {EXPECTED_ADDRESS}")
        self.files, self.part, self._notify, self._keeps_failure = [], part, notify, keeps_failure
        self.damage, self._skipped_before = ([*resumption.damage], resumption.skipped) if resumption else ([], 0)
        self.failure: Exception | None = None
        self._end_deadline = math.inf  # By `time.monotonic`.
        self._is_closed = False
        self.may_be_recording = scheme in ("http", "https") or source == "-" or Path(source).is_fifo()
        self._queue = FrameQueue(self.RATE_FRAMES, self.may_be_recording, self._is_overdue)
        self.pacer, self._stamper = Pacer(self._queue, lag), Timestamper(rate, resumption)
        self._receiver = Receiver(source, self.path, self._stamper, notify, lambda: self._queue.stopped)
        self._thread = Thread(target=self._receive, name="torchsal-live", daemon=True)  # A pipe's read cannot be ended.
        self._thread.start()
        try:
            if not self._queue.peek(1):
                raise self.failure or FileError(f"{self.path}: ended before its first frame")
            self.rate = self._stamper.rate = self._measure_rate()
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
        return self._queue.skipped

    def damage_so_far(self) -> list[Damage]:
        spans = list(self.damage)
        if not self._is_closed and (self._receiver.is_disconnected or self._is_overdue()):
            since, until = self._stamper.next_time, min(self._stamper.time_now(), self._bounds()[1])
            if until > since:
                add_damage(spans, Damage("lost", since, until))
        return spans

    def missed(self) -> MissedFootage:
        return MissedFootage.of(self._skipped_before + self.skipped, self.damage_so_far())

    def stop(self) -> None:
        """End the source after the frames that have arrived. A signal handler may call this."""
        self._queue.stopped = True

    def close(self) -> None:
        self.damage, self._is_closed = self.damage_so_far(), True
        self.stop()
        self._thread.join(0.5)

    def _bounds(self) -> tuple[Fraction, Fraction]:
        """Return the part's start and end, on the clock of the frames' stamps."""
        (start, end), origin = self.part.bounds(), self._stamper.first.time if self._stamper.first else 0
        return origin + start, origin + end

    def _is_overdue(self) -> bool:
        """Return whether the part's end has passed, without a frame to say so."""
        return time.monotonic() > self._end_deadline + (0 if self._receiver.is_disconnected else self.GRACE_SECONDS)

    def _measure_rate(self) -> Fraction:
        """Return the rate that the stream states if its first frames bear that out, or else theirs."""
        times = [frame.stamp.time for frame in self._queue.peek(self.RATE_FRAMES, self.RATE_SECONDS)]
        steps, stated = [later - earlier for earlier, later in pairwise(times)][-5:], self._stamper.rate
        if steps and not 0.9 < median(steps) * stated < 1.1:
            return max(1 / median(steps), Fraction(1, 100)).limit_denominator(100)
        return stated

    def _receive(self) -> None:
        receiver, gaps = self._receiver, 0
        try:
            for (stamp, frame, _, lost_since), glitch in mark_glitches(receiver.frames()):
                assert receiver.display and isinstance(stamp, LiveStamp)
                start, end = self._bounds()
                if lost_since is not None and lost_since < end:
                    gaps += 1
                    add_damage(self.damage, Damage("lost", lost_since, min(stamp.time, end)))
                if stamp.time >= end:
                    break
                if glitch in ("patched", "unsteady"):
                    add_damage(self.damage, Damage("patched", stamp.time, stamp.time + stamp.duration))
                if stamp.time >= start:
                    frames_in_limit = int(self.MAX_QUEUED_SECONDS * self._stamper.rate)
                    capacity = min(self.MAX_QUEUED_PIXELS // (frame.width * frame.height), frames_in_limit)
                    self._queue.capacity, stamp.gaps_before = max(capacity, 2 * self.RATE_FRAMES), gaps
                    self._end_deadline = math.inf  # A recording waits here for its reader.
                    self._queue.put(StoredFrame(stamp, VideoPixels(frame, receiver.display), glitch))
                self._end_deadline = time.monotonic() + float(end - stamp.time)
        except Exception as error:
            self.failure = error
        finally:
            self._end_deadline = math.inf
            self._queue.end()

    def _set_duration(self, frame: StoredFrame) -> StoredFrame:
        """Give a frame its duration, which was not yet known when the first frames arrived."""
        stamp = LiveStamp(frame.stamp.name, frame.stamp.time, 1 / self.rate)
        vars(stamp).update(vars(frame.stamp))
        return frame._replace(stamp=stamp)

    def batch_frames(self, frames: Iterator[StoredFrame], length: int) -> Generator[list[StoredFrame], None, None]:
        return self._paced_batches(length)  # `frames` reads from the same queue, and holds none back.

    def _paced_batches(self, length: int) -> Generator[list[StoredFrame], None, None]:
        """Yield up to `length` frames as they come, or none if results are due now. Tell `pacer` which are done."""
        has_notified = False
        try:
            while (frames := self.pacer.next_frames(length)) is not None:
                if self.skipped and not has_notified:
                    self._notify(f"{self.path}: frames come faster than they are analysed, so some are skipped")
                    has_notified = True
                yield list(map(self._set_duration, frames))
        finally:
            self.close()
        if self.failure and not self._keeps_failure:
            raise self.failure

    def stored_frames(self) -> Generator[StoredFrame, None, None]:
        with closing(self._paced_batches(1)) as batches:
            for frame in chain.from_iterable(batches):
                self.pacer.mark_done(1)
                yield frame

    def sample_frames(self, stride: int) -> Generator[tuple[int, Pixels], None, None]:
        yield from ()
