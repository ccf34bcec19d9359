"""Reads one connection to a live source, and tells a file that was downloaded from a stream that was cut."""

import math
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path

import av
from av.container import InputContainer
from av.format import Flags

from torchsal.io.files.containers import main_stream, to_fraction

FORMATS_WITH_LENGTH = ("mov", "matroska", "flv", "avi")  # These state their length. For others, FFmpeg guesses it.
DEFAULT_RATE = 25  # The frames a second of a stream that states no rate.


class Connection:
    """The video packets of an open `container`, until they end or the reader `is_stopped`.

    What it says of the whole connection holds once `packets` is exhausted, and after the container is closed.

    Attributes:
        is_broadcast: whether its times may leap without a pause, as where two streams were joined.
        is_timed: whether its frames have times of their own.
        is_indexed: whether it began with a list of all its frames, as a plain MP4 does.
        has_size: whether its number of bytes is known.
        stated_seconds: the length that its header states, or 0.
        stated_rate: the frame rate that its codec states, if it does.
        end_seconds: the latest time at which a packet of any track ends, in seconds.
        count: how many packets have come.
        ends_mid_packet: whether the latest packet of any track is incomplete.
        failure: the error that ended it, if any did.
    """

    COMPARED_PACKETS = 64  # A replay is known by this many packets.
    LENGTH_TOLERANCE = 0.5  # A stated length may be off by this many seconds.
    MIN_SILENCE = 1.0  # A wait for a packet is a pause of the sender if it lasts over this many seconds.
    MAX_DECODER_DELAY = 18  # A frame can be decoded this many packets after its own.

    def __init__(self, path: Path, container: InputContainer, is_stopped: Callable[[], bool]) -> None:
        self.stream, kind = main_stream(path, container), container.format.name.partition(",")[0]
        flags = Flags(container.format.flags)
        self.is_broadcast = Flags.ts_discont in flags or kind == "rtsp"
        self.is_timed = kind != "mpjpeg" and Flags.no_timestamps not in flags
        self.is_indexed, self.has_size = kind == "mov" and self.stream.frames > 0, (container.size or 0) > 0
        # A fragmented MP4 states only the length of its first fragment.
        states_length = self.is_indexed if kind == "mov" else kind in FORMATS_WITH_LENGTH
        self.stated_seconds = (container.duration or 0) / av.time_base if states_length else 0.0
        self.stated_rate = to_fraction(self.stream.codec_context.framerate)
        self.failure: av.FFmpegError | None = None
        self.count, self.ends_mid_packet = 0, False
        self.end_seconds, self._start_seconds, self._waited_seconds = 0.0, math.inf, 0.0
        self._recent_waits: deque[float] = deque(maxlen=self.MAX_DECODER_DELAY)
        self._checksums: list[int] = []
        self._peeked: list[av.Packet] = []
        self._arriving = self._demux(container, is_stopped)

    def _demux(self, container: InputContainer, is_stopped: Callable[[], bool]) -> Iterator[av.Packet]:
        wait_start = time.monotonic()
        try:
            for packet in container.demux():
                if is_stopped():
                    return
                if packet.size:
                    self.ends_mid_packet = packet.is_corrupt
                if packet.pts is not None and packet.time_base:
                    self._start_seconds = min(self._start_seconds, float(packet.pts * packet.time_base))
                    end = float((packet.pts + (packet.duration or 0)) * packet.time_base)
                    self.end_seconds = max(self.end_seconds, end)
                if packet.size and packet.stream_index == self.stream.index:
                    self._recent_waits.append(time.monotonic() - wait_start)
                    self.count += 1
                    self._waited_seconds += self._recent_waits[-1]
                    if len(self._checksums) < self.COMPARED_PACKETS:
                        self._checksums.append(zlib.crc32(packet))
                    yield packet
                    wait_start = time.monotonic()
        except av.FFmpegError as error:
            self.failure = error

    def packets(self) -> Iterator[av.Packet]:
        return chain(self._peeked, self._arriving)

    def silence(self) -> float:
        """Return the seconds for which the sender has just paused, or 0."""
        longest = max(self._recent_waits, default=0.0)
        return longest if longest > self.MIN_SILENCE else 0.0

    def forget_silence(self) -> None:
        self._recent_waits.clear()

    def came_in_real_time(self) -> bool:
        """Return whether the packets came at about their own pace, as a camera's do and a download's seldom."""
        if not self.is_timed:  # A camera may well be slower than its rate.
            return self._waited_seconds >= self.count / (self.stated_rate or DEFAULT_RATE) / 2
        seconds = max(self.end_seconds - self._start_seconds, 0)
        return seconds / 2 <= self._waited_seconds <= 2 * seconds

    def is_truncated(self) -> bool:
        return self.end_seconds < self.stated_seconds - self.LENGTH_TOLERANCE

    def is_file(self) -> bool:
        """Return whether its size or its stated length shows it to be a file. One with neither may still be."""
        if self.has_size:
            return True
        seconds = self.end_seconds - self._start_seconds
        if not self.stated_seconds or seconds > self.stated_seconds + self.LENGTH_TOLERANCE:
            return False
        return self.is_indexed or not self.is_truncated() or not self.came_in_real_time()

    def repeats(self, earlier: "Connection") -> bool:
        """Return whether it begins with the very bytes of an `earlier` one. Call this before `packets`."""
        for checksum in earlier._checksums:
            if (packet := next(self._arriving, None)) is None:
                return bool(self._peeked)
            self._peeked.append(packet)
            if self._checksums[-1] != checksum:
                return False
        return True

    def outlasts(self, earlier: "Connection") -> bool:
        """Return whether it has more packets than an `earlier` one that it `repeats`. This uses them up."""
        return self.count > earlier.count or any(self.count > earlier.count for _ in self._arriving)
