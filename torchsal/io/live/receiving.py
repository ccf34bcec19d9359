"""Decodes one connection to a live source after another, until the source turns out to have an end."""

import errno
import time
from collections.abc import Callable, Iterator
from fractions import Fraction
from pathlib import Path

import av

from torchsal.io.colour.aperture import Margins
from torchsal.io.colour.display import DisplayTransform
from torchsal.io.errors import FileError
from torchsal.io.files.containers import to_fraction
from torchsal.io.files.decoding import StampedFrame, decode_packets, make_decoder
from torchsal.io.frame_size import check_size
from torchsal.io.live.addresses import address_scheme
from torchsal.io.live.connecting import connect, explain_open_error, explain_read_error
from torchsal.io.live.demuxing import Connection
from torchsal.io.live.timestamps import Timestamper


class Receiver:
    """Gives the frames of a live source. A server's stream that ends or stalls is opened again.

    A file on a server is read once, and it is an error if its download breaks off.

    Args:
        source: `-`, a path, or an address with its secrets.
        path: how messages name it.
        stamper: names and times the frames. It is told the rate that the stream states.
        notify: called with a line on a connection that was lost or is back.
        is_stopped: says when no more frames are wanted.

    Attributes:
        display: how its frames are shown, from the first one on.
        is_disconnected: whether a connection was lost, and no other has given a frame yet.
        has_true_times: as in `Source`.
    """

    STALL_SECONDS = 5.0  # A connection counts as stalled after this many seconds without data.
    FIRST_PAUSE = 0.25  # The seconds before the first attempt to reconnect. Each later pause is twice the last.
    LONGEST_PAUSE = 8.0  # The most seconds between two attempts to connect.
    POLL_SECONDS = 0.05  # A pause checks `is_stopped` at intervals of this many seconds.
    MIN_GAP = Fraction(1)  # Frames count as lost if the next one is over this many seconds late.
    THREADED_PIXELS = 1920 * 1088  # Only frames of more pixels get several threads, each of which adds a frame's delay.

    def __init__(
        self,
        source: str,
        path: Path,
        stamper: Timestamper,
        notify: Callable[[str], None],
        is_stopped: Callable[[], bool],
    ) -> None:
        self._source, self._is_remote = source, bool(address_scheme(source))
        self.path, self.stamper, self._notify, self._is_stopped = path, stamper, notify, is_stopped
        self.display: DisplayTransform | None = None
        self.is_disconnected = self.has_true_times = False
        self._latest: Connection | None = None  # The last connection that gave frames.
        self._notified_cause: str | None = None

    def frames(self) -> Iterator[StampedFrame]:
        pause = self.FIRST_PAUSE
        while not self._is_stopped():
            previous, cause, is_replay, has_more = self._latest, None, False, False
            rate = self.stamper.rate
            try:
                with connect(self._source, rate, max(self.STALL_SECONDS, 3 / float(rate))) as container:
                    connection = Connection(self.path, container, self._is_stopped)
                    if previous and not previous.came_in_real_time() and connection.repeats(previous):
                        is_replay, has_more = True, connection.outlasts(previous)
                    else:
                        yield from self._decode_connection(connection)
                    cause = connection.failure and explain_read_error(connection.failure)
            except (av.FFmpegError, OSError) as error:
                # The `FileError` is raised outside this block, since `error` quotes the address.
                cause = explain_open_error(error, self._source)
            except FileError:
                if self._latest is None or self._latest is not previous:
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
            if latest is not previous:
                pause = self.FIRST_PAUSE
            # If it came faster than it plays, the next connection may yet show it to be a file.
            if latest is previous or latest.came_in_real_time():
                self._report_outage(cause or "the stream ended")
            self._sleep(pause)
            pause = min(2 * pause, self.LONGEST_PAUSE)

    def _check_whole(self, connection: Connection, has_more: bool) -> None:
        """Raise if a source that has an end did not reach it. It `has_more` if a second download went further."""
        self.is_disconnected, broke = False, f"{self.path}: broke off at {float(self.stamper.next_time):.1f} s"
        # FFmpeg gives this error at the end of any answer that states no length, whole or not.
        is_doubtful = self._is_remote and not connection.has_size
        if (failure := connection.failure) and not (is_doubtful and failure.errno == errno.EIO):
            raise FileError(f"{broke} ({explain_read_error(failure)})")
        if has_more or (self._is_remote and connection.ends_mid_packet):
            raise FileError(f"{broke}, before the end of the file")
        # A program that writes to a pipe often states the length of its own input, whatever part of that it sends.
        if connection.is_truncated() and (self._is_remote or connection.is_indexed):
            raise FileError(f"{broke}, though it is {connection.stated_seconds:.1f} s long")

    def _report_outage(self, cause: str) -> None:
        """Tell of an outage when it begins, and again whenever its cause changes."""
        if not self.is_disconnected:
            self._notify(f"{self.path}: lost at {float(self.stamper.next_time):.1f} s ({cause}); retrying")
        elif cause != self._notified_cause:
            self._notify(f"{self.path}: still away ({cause}); retrying")
        self.is_disconnected, self._notified_cause = True, cause

    def _sleep(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline and not self._is_stopped():
            time.sleep(self.POLL_SECONDS)

    def _decode_connection(self, connection: Connection) -> Iterator[StampedFrame]:
        """Yield a connection's frames, on the clock of all."""
        stream, stamper = connection.stream, self.stamper
        height, width = stream.codec_context.height, stream.codec_context.width
        check_size(self.path, height, width)
        decoder = make_decoder(stream, threads=height * width > self.THREADED_PIXELS)
        by_arrival = self._is_remote and not connection.is_timed and not connection.has_size
        self.has_true_times = connection.is_timed or by_arrival
        stamper.begin_connection(connection.is_broadcast, connection.stated_rate)
        for frame, sent, failed_packets in decode_packets(stream, decoder, connection.packets()):
            check_size(self.path, frame.height, frame.width)
            is_first, is_back = self._latest is None, self._latest not in (None, connection)
            if is_first:
                self.display = DisplayTransform(frame, to_fraction(stream.sample_aspect_ratio), Margins())
                stamper.rate = min(to_fraction(stream.guessed_rate) or stamper.rate, Fraction(1000))
                check_size(self.path, *self.display.size)
            expected, stamp = stamper.next_time, stamper(sent, by_arrival, connection.silence())
            self._latest = connection
            if is_back:
                self.is_disconnected = False
                self._notify(f"{self.path}: back after {float(stamp.time - expected):.1f} s")
            if is_late := stamp.time - expected > max(self.MIN_GAP, 5 * stamp.duration):
                connection.forget_silence()
            is_gap = is_late or is_back or (failed_packets and not is_first)
            yield StampedFrame(stamp, frame, frame.is_corrupt, min(expected, stamp.time) if is_gap else None)
