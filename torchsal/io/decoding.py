"""Decodes a video stream as a player does: past damage, and on one clock."""

from collections.abc import Generator, Iterator
from contextlib import suppress
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import av
from av.container import InputContainer

from torchsal.io.packets import open_container

# FFmpeg's own VP8 and VP9 decoders drop alpha.
ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
BT2020, NEAR_BT2020 = 9, (10, 11, 12, 13)  # Matrices that FFmpeg does not convert, and that players take for it.


class Decoded(NamedTuple):
    """A `frame`, with its time in the file in seconds if it has one, and how many packets `failed` before it."""

    frame: av.VideoFrame
    time: Fraction | None
    failed: int


def _decoder(stream: av.VideoStream, threads: bool) -> av.VideoCodecContext:
    decoder = stream.codec_context
    if decoder.name in ALPHA_DECODERS and "alpha_mode" in map(str.lower, stream.metadata):
        decoder = av.VideoCodecContext.create(ALPHA_DECODERS[decoder.name], "r")  # type: ignore[assignment]
    # Threads take whole frames where they can: with slices, the H.264 decoder reports no damage.
    decoder.thread_type, decoder.thread_count = "AUTO", 0 if threads else 1
    return decoder


def stream_packets(container: InputContainer, stream: av.stream.Stream) -> Iterator[av.Packet]:
    """Yield a stream's packets, as far as the container can be read."""
    with suppress(av.FFmpegError):
        yield from (packet for packet in container.demux(stream) if packet.size)


def decode(path: Path, index: int, threads: bool, seek: int | None = None) -> Generator[Decoded, None, int]:
    """Yield the frames of the stream of this `index`, from its start or from a keyframe near the tick `seek`.

    Returns how many packets failed after the last frame.
    """
    with open_container(path) as container:
        stream = container.streams[index]
        assert isinstance(stream, av.VideoStream)
        if seek is not None:
            container.seek(seek, stream=stream)
        decoder, failed, delay = _decoder(stream, threads), 0, None
        for packet in chain(stream_packets(container, stream), [None]):
            try:
                frames = decoder.decode(packet)
            except av.FFmpegError:
                frames, failed = [], failed + 1
            for frame in frames:
                ticks = frame.pts
                if frame.colorspace in NEAR_BT2020:
                    frame.colorspace = BT2020
                if container.format.name == "avi" and decoder.has_b_frames:
                    # It stores only decoding times, which run ahead by a fixed delay.
                    delay = (frame.dts or 0) - (stream.start_time or 0) if delay is None else delay
                    ticks = None if frame.dts is None else frame.dts - delay
                time = None if ticks is None or not stream.time_base else ticks * stream.time_base
                before = 0 if packet is None else failed  # Frames that were held back came before any failure.
                yield Decoded(frame, time, before)
                failed -= before
    return failed


class Clock:
    """Turns a file's times into a player's, which start from `origin` and only go forward.

    In a `broadcast`, a leap of over `LEAP` seconds is a join of two streams, and no pause.
    """

    LEAP = 10

    def __init__(self, origin: Fraction, broadcast: bool) -> None:
        self.origin, self.broadcast = origin, broadcast
        self.last: Fraction | None = None
        self.next = Fraction(0)

    def __call__(self, time: Fraction | None, duration: Fraction) -> Fraction:
        shown = self.next if time is None else time - self.origin
        if self.last is not None and (shown <= self.last or (self.broadcast and shown > self.next + self.LEAP)):
            if abs(shown - self.last) > duration:  # More than jitter.
                self.origin += shown - self.next
            shown = self.next
        self.last, self.next = shown, shown + duration
        return shown
