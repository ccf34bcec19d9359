"""Decodes one connection to a live source after another, until the source turns out to have an end."""

import errno
import time
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path

import av

from torchsal.io.colour.aperture import Margins
from torchsal.io.colour.display import Display
from torchsal.io.colour.tone_mapping import brightest, is_hdr
from torchsal.io.errors import FileError
from torchsal.io.files.decoding import decode_packets, make_decoder
from torchsal.io.files.glitches import Shown
from torchsal.io.files.packets import exact
from torchsal.io.live.addresses import scheme_of
from torchsal.io.live.connecting import connect, explain, explain_break
from torchsal.io.live.demuxing import Connection
from torchsal.io.live.timestamps import Stamper
from torchsal.io.source import check_size


class Receiver:
    """Gives the frames of the source that was `typed`. A server's stream that ends or stalls is opened again.

    A file on a server is read once, and it is an error if its download breaks off.

    Args:
        typed: `-`, a path, or an address with its secrets.
        path: how messages name it.
        stamper: names and times the frames. It is told the rate that the stream states.
        tell: takes a line on a connection that was lost or is back.
        is_stopped: says when no more frames are wanted.

    Attributes:
        display: how its frames are shown, from the first one on.
        is_away: whether a connection was lost, and no other has given a frame yet.
        has_true_times: as in `Source`.
    """

    SILENCE = 5.0  # Seconds without data after which a connection counts as stalled.
    FIRST_PAUSE, LONGEST_PAUSE = 0.25, 8.0  # Between attempts to connect. Each is twice the last.
    POLL = 0.05  # Seconds after which a pause asks `is_stopped`.
    LEAST_GAP = Fraction(1)  # Seconds between two frames from which some count as lost.
    THREADED_PIXELS = 1920 * 1088  # Each decoding thread delays by a frame, so only larger ones get several.

    def __init__(
        self,
        typed: str,
        path: Path,
        stamper: Stamper,
        tell: Callable[[str], None],
        is_stopped: Callable[[], bool],
    ) -> None:
        self._typed, self._is_remote = typed, bool(scheme_of(typed))
        self.path, self.stamper, self._tell, self._is_stopped = path, stamper, tell, is_stopped
        self.display: Display | None = None
        self.is_away = self.has_true_times = False
        self._latest: Connection | None = None  # That gave frames.
        self._told_cause: str | None = None

    def frames(self) -> Iterator[Shown]:
        pause = self.FIRST_PAUSE
        while not self._is_stopped():
            before, cause, is_replay, has_more = self._latest, None, False, False
            rate = self.stamper.rate
            try:
                with connect(self._typed, rate, max(self.SILENCE, 3 / float(rate))) as container:
                    connection = Connection(self.path, container, self._is_stopped)
                    if before and not before.came_as_it_plays() and connection.repeats(before):
                        is_replay, has_more = True, connection.outlasts(before)
                    else:
                        yield from self._frames_of(connection)
                    cause = connection.failure and explain_break(connection.failure)
            except (av.FFmpegError, OSError) as error:
                cause = explain(error, self._typed)  # Raised outside this block, since `error` quotes the address.
            except FileError:
                if self._latest is None or self._latest is not before:
                    raise
                cause = "it sends no video"
            if (latest := self._latest) is None:
                if cause:
                    raise FileError(f"{self.path}: {cause}")
                return
            if self._is_stopped():
                return
            if is_replay or not self._is_remote or latest.is_file():
                return self._check_whole(latest, has_more)
            if latest is not before:
                pause = self.FIRST_PAUSE
            if latest is before or latest.came_as_it_plays():  # Or else the next connection may show it to be a file.
                self._note_away(cause or "the stream ended")
            self._sleep(pause)
            pause = min(2 * pause, self.LONGEST_PAUSE)

    def _check_whole(self, connection: Connection, has_more: bool) -> None:
        """Raise if a source that has an end did not reach it. It `has_more` if a second download went further."""
        self.is_away, broke = False, f"{self.path}: broke off at {float(self.stamper.expected):.1f} s"
        # FFmpeg gives this error at the end of any answer that states no length, whole or not.
        is_doubtful = self._is_remote and not connection.has_size
        if (failure := connection.failure) and not (is_doubtful and failure.errno == errno.EIO):
            raise FileError(f"{broke} ({explain_break(failure)})")
        if has_more or (self._is_remote and connection.ends_mid_packet):
            raise FileError(f"{broke}, before the end of the file")
        # A program that writes to a pipe often states the length of its own input, whatever part of that it sends.
        if connection.is_cut_short() and (self._is_remote or connection.is_indexed):
            raise FileError(f"{broke}, though it is {connection.stated_seconds:.1f} s long")

    def _note_away(self, cause: str) -> None:
        """Tell of an outage when it begins, and again whenever its cause changes."""
        if not self.is_away:
            self._tell(f"{self.path}: lost at {float(self.stamper.expected):.1f} s ({cause}); retrying")
        elif cause != self._told_cause:
            self._tell(f"{self.path}: still away ({cause}); retrying")
        self.is_away, self._told_cause = True, cause

    def _sleep(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not self._is_stopped():
            time.sleep(self.POLL)

    def _begin(self, stream: av.VideoStream, first: av.VideoFrame) -> None:
        """Take the size and the rate from the very first frame."""
        peak = brightest(first) if is_hdr(first) else 0
        self.display = Display(first, exact(stream.sample_aspect_ratio), Margins(), peak)
        self.stamper.rate = min(exact(stream.guessed_rate) or self.stamper.rate, Fraction(1000))
        check_size(self.path, *self.display.size)

    def _frames_of(self, connection: Connection) -> Iterator[Shown]:
        """Yield a connection's frames, on the clock of all."""
        stream, stamper = connection.stream, self.stamper
        height, width = stream.codec_context.height, stream.codec_context.width
        check_size(self.path, height, width)
        decoder = make_decoder(stream, threads=height * width > self.THREADED_PIXELS)
        by_arrival = self._is_remote and not connection.is_timed and not connection.has_size
        self.has_true_times = connection.is_timed or by_arrival
        stamper.begin_connection(connection.is_broadcast, connection.stated_rate)
        for frame, sent, failed in decode_packets(stream, decoder, connection.packets()):
            check_size(self.path, frame.height, frame.width)
            is_first, is_back = self._latest is None, self._latest not in (None, connection)
            if is_first:
                self._begin(stream, frame)
            expected, stamp = stamper.expected, stamper(sent, by_arrival, connection.silence())
            self._latest = connection
            if is_back:
                self.is_away = False
                self._tell(f"{self.path}: back after {float(stamp.time - expected):.1f} s")
            if is_late := stamp.time - expected > max(self.LEAST_GAP, 5 * stamp.duration):
                connection.forget_silence()
            is_gap = is_late or is_back or (failed and not is_first)
            yield Shown(stamp, frame, frame.is_corrupt, min(expected, stamp.time) if is_gap else None)
