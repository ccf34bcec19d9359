"""Reads a pipe, a camera or a server, as its frames come."""

import math
import time
import warnings
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from datetime import datetime
from fractions import Fraction
from itertools import chain, pairwise, takewhile
from pathlib import Path
from statistics import median
from threading import Thread

import av
from av.container import InputContainer
from av.format import Flags

from torchsal.io.addresses import SCHEMES, AddressPath, scheme_of, without_secrets
from torchsal.io.aperture import Margins
from torchsal.io.backlog import Backlog
from torchsal.io.connecting import connect, explain
from torchsal.io.damage import Damage, DamageWarning, note
from torchsal.io.decoding import Clock, Decoded, decode_packets, make_decoder
from torchsal.io.display import Display, VideoPixels
from torchsal.io.errors import FileError
from torchsal.io.glitches import Shown, with_glitches
from torchsal.io.pacing import Pacer
from torchsal.io.packets import exact, main_stream
from torchsal.io.source import WHOLE, LiveStamp, Part, Pixels, Source, StoredFrame, check_size
from torchsal.io.tones import brightest, is_hdr

LAG = 2.0
"""The default for the seconds by which a live source's results may be late."""


def _warn(text: str) -> None:
    warnings.warn(text, DamageWarning, stacklevel=2)


class _Stamper:
    """Stamps the frames of one connection after another, on one clock.

    Attributes:
        last: the latest stamp.
    """

    DRIFT = 0.01  # The share by which a sender's clock may be slow.
    TICK = Fraction(1, 1000)

    def __init__(self) -> None:
        self.last: LiveStamp | None = None
        self.clock: Clock | None = None
        self.delay = math.inf  # From a frame's time to its arrival, where nothing holds it up.

    @property
    def expected(self) -> Fraction:
        return self.last.time + self.last.duration if self.last else Fraction(0)

    def time_at(self, now: float) -> Fraction:
        """Return the time of a frame that arrives at `now`, by `time.monotonic`."""
        return round((now - self.delay) / self.TICK) * self.TICK if self.last else Fraction(0)

    def __call__(self, sent: Fraction | None, duration: Fraction, by_arrival: bool) -> LiveStamp:
        """Stamp a frame that has just arrived, by the time at which it was `sent`, or else `by_arrival`."""
        now, last = time.monotonic(), self.last
        arrived = self.time_at(now)
        if self.clock is None:
            begins = max(arrived, self.expected)
            self.clock = Clock((sent or 0) - begins, broadcast=True)
            self.clock.next = begins
        shown = max(arrived, last.time + self.TICK) if by_arrival and last else self.clock(sent, duration)
        self.delay = min(self.delay + (0 if by_arrival else self.DRIFT * float(duration)), now - float(shown))
        self.last = LiveStamp(f"{int(last.name) + 1 if last else 0:05d}", shown, duration)
        self.last.arrival = datetime.now().astimezone()
        return self.last


class LiveSource(Source):
    """`-`, a FIFO, a camera device or an address, which a thread receives from now until `close`. See `Source`.

    Times count from the first frame. Names count the frames that arrived, so a skipped one leaves a gap. `count` is
    only a guess. A server's stream that ends or stalls is opened again, unless it is a file of a known length.

    Args:
        source: as it was typed. `path` holds no password.
        rate: the frame rate of a piped stream that has none of its own.
        part: the seconds to give.
        lag: the seconds within which its reader means to be done with a frame.
        tell: takes a line on a lost connection or on skipped frames, on any thread.
        keeps_failure: whether an error after the first frame only ends the frames, and is left in `failure`.
    """

    SILENCE = 5.0  # Seconds without data after which a connection counts as stalled.
    FIRST_PAUSE, LONGEST_PAUSE = 0.25, 8.0  # Between attempts to connect. Each is twice the last.
    HELD_PIXELS, HELD_SECONDS = 200_000_000, 12  # The most that may wait.
    LEAST_GAP = Fraction(1)  # Seconds between two frames from which some count as lost.
    RATE_FRAMES, RATE_SECONDS = 8, 2.0  # The rate is measured over the first of these to pass.
    THREADED_PIXELS = 1920 * 1088  # Each decoding thread delays by a frame, so only larger ones get several.

    pacer: Pacer

    def __init__(
        self,
        source: str,
        rate: Fraction,
        part: Part = WHOLE,
        lag: float = LAG,
        tell: Callable[[str], None] = _warn,
        keeps_failure: bool = False,
    ) -> None:
        self._source, self._scheme, self.part, self.rate = source, scheme_of(source), part, rate
        self.path: Path = AddressPath(without_secrets(source)) if self._scheme else Path(source)
        self.files, self.damage, self._tell, self._keeps_failure = [], [], tell, keeps_failure
        if self._scheme and self._scheme not in SCHEMES:
            raise FileError(f"{self.path}: expected an address that starts with {'://, '.join(SCHEMES)}://")
        may_be_recording = self._scheme in ("http", "https") or source == "-" or Path(source).is_fifo()
        self._backlog = Backlog(self.RATE_FRAMES, may_be_recording)
        self.pacer = Pacer(self._backlog, lag)
        self._display: Display | None = None
        self.failure: Exception | None = None
        self._stamper, self._is_away = _Stamper(), False
        self._thread = Thread(target=self._receive, name="torchsal-live", daemon=True)  # A pipe's read cannot be ended.
        self._thread.start()
        try:
            if not self._backlog.peek(1):
                raise self.failure or FileError(f"{self.path}: ended before its first frame")
            self._measure_rate()
        except BaseException:
            self.stop()
            raise
        self.count = max(round(((part.end or 3600) - (part.start or 0)) * self.rate), 1)

    @property
    def skipped(self) -> int:
        """How many frames were left out because their reader was behind."""
        return self._backlog.skipped

    def stop(self) -> None:
        """End the source after the frames that have arrived. A signal handler may call this."""
        self._backlog.stopped = True

    def close(self) -> None:
        self.stop()
        self._thread.join(0.5)
        if self._is_away:
            self._is_away, since = False, self._stamper.expected
            note(self.damage, Damage("lost", since, max(self._stamper.time_at(time.monotonic()), since)))

    def _measure_rate(self) -> None:
        """Keep the rate that the stream states only if its first frames bear that out."""
        times = [frame.stamp.time for frame in self._backlog.peek(self.RATE_FRAMES, self.RATE_SECONDS)]
        steps = [later - earlier for earlier, later in pairwise(times)][-5:]
        if steps and not 0.9 < median(steps) * self.rate < 1.1:
            self.rate = max(1 / median(steps), Fraction(1, 100)).limit_denominator(100)

    def _receive(self) -> None:
        start, end = self.part.bounds()
        try:
            for (stamp, frame, _, lost_since), glitch in with_glitches(self._connections()):
                if stamp.time >= end:
                    break
                if lost_since is not None:
                    note(self.damage, Damage("lost", lost_since, stamp.time))
                if glitch in ("patched", "unsteady"):
                    note(self.damage, Damage("patched", stamp.time, stamp.time + stamp.duration))
                if stamp.time >= start:
                    assert self._display is not None
                    self._backlog.put(StoredFrame(stamp, VideoPixels(frame, self._display), glitch))
        except Exception as error:
            self.failure = error
        finally:
            self._backlog.end()

    def _connections(self) -> Iterator[Shown]:
        """Yield the frames of one connection after another."""
        pause = self.FIRST_PAUSE
        while not self._backlog.stopped:
            before, cause, is_whole = self._stamper.last, None, False
            try:
                with connect(self._source, self.rate, max(self.SILENCE, 3 / float(self.rate))) as container:
                    is_whole = not self._scheme or (container.size or 0) > 0 or bool(container.duration)
                    yield from self._frames(container)
            except (av.FFmpegError, OSError) as error:
                cause = explain(error, self._source)  # Raised outside this block, since `error` quotes the address.
            except FileError:
                if self._stamper.last is None or self._stamper.last is not before:
                    raise
                cause = "it sends no video"
            if cause and (self._stamper.last is None or is_whole):
                raise FileError(f"{self.path}: {cause}")
            if is_whole or self._stamper.last is None or self._backlog.stopped:
                return
            if self._stamper.last is not before:
                self._is_away, seconds = True, float(self._stamper.last.time)
                self._tell(f"{self.path}: lost at {seconds:.1f} s ({cause or 'the stream ended'}); retrying")
                pause = self.FIRST_PAUSE
            self._sleep(pause)
            pause = min(2 * pause, self.LONGEST_PAUSE)

    def _sleep(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not self._backlog.stopped:
            time.sleep(Backlog.POLL)

    def _decoded(self, container: InputContainer, stream: av.VideoStream) -> Iterator[Decoded]:
        """Yield a connection's frames, and then raise what ended it."""
        failures: list[av.FFmpegError] = []

        def packets() -> Iterator[av.Packet]:
            try:
                arriving = takewhile(lambda _: not self._backlog.stopped, container.demux(stream))
                yield from (packet for packet in arriving if packet.size)
            except av.FFmpegError as error:
                failures.append(error)

        context = stream.codec_context
        check_size(self.path, context.height, context.width)
        decoder = make_decoder(stream, threads=context.height * context.width > self.THREADED_PIXELS)
        yield from decode_packets(stream, decoder, packets())
        if failures:
            raise failures[0]

    def _begin(self, stream: av.VideoStream, first: av.VideoFrame) -> None:
        """Take the size and the rate from the very first frame."""
        peak = brightest(first) if is_hdr(first) else 0
        self._display = Display(first, exact(stream.sample_aspect_ratio), Margins(), peak)
        self.size, self.rate = self._display.size, min(exact(stream.guessed_rate) or self.rate, Fraction(1000))
        check_size(self.path, *self.size)
        most = min(self.HELD_PIXELS // (first.width * first.height), round(self.HELD_SECONDS * self.rate))
        self._backlog.most = max(most, 2 * self.RATE_FRAMES)

    def _frames(self, container: InputContainer) -> Iterator[Shown]:
        """Yield a connection's frames, on the clock of all."""
        stream, stamper = main_stream(self.path, container), self._stamper
        is_untimed = container.format.name == "mpjpeg" or Flags.no_timestamps in Flags(container.format.flags)
        by_arrival = is_untimed and bool(self._scheme) and (container.size or 0) <= 0
        stamper.clock, resumes = None, stamper.last is not None
        for frame, sent, failed in self._decoded(container, stream):
            check_size(self.path, frame.height, frame.width)
            if is_first := self._display is None:
                self._begin(stream, frame)
            expected, stamp = stamper.expected, stamper(sent, 1 / self.rate, by_arrival)
            if resumes:
                self._is_away = False
                self._tell(f"{self.path}: back after {float(stamp.time - expected):.1f} s")
            is_late = stamp.time - expected > max(self.LEAST_GAP, 5 * stamp.duration)
            is_gap, resumes = not is_first and (resumes or failed or is_late), False
            yield Shown(stamp, frame, frame.is_corrupt, min(expected, stamp.time) if is_gap else None)

    def batches(self, length: int) -> Generator[list[StoredFrame], None, None]:
        """Yield up to `length` frames as they come, or none if results are due now. Tell `pacer` which are done."""
        told = False
        try:
            while (frames := self.pacer.next(length)) is not None:
                if self.skipped and not told:
                    self._tell(f"{self.path}: frames come faster than they are analysed, so some are skipped")
                    told = True
                yield frames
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
