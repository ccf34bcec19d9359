"""Decodes a video stream as a player does: past damage, and on one clock."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import contextmanager, suppress
from fractions import Fraction
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import av
from av.container import InputContainer

from torchsal.io.colour.tone_mapping import BT709
from torchsal.io.files.packets import open_container

# FFmpeg's own VP8 and VP9 decoders drop alpha.
ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
UNSPECIFIED = 2
BT2020, NEAR_BT2020 = 9, (10, 11, 12, 13)  # Matrices that FFmpeg does not convert, and that players take for it.


class Decoded(NamedTuple):
    """A `frame`, with its time in the file in seconds if it has one, and how many packets `failed` before it."""

    frame: av.VideoFrame
    time: Fraction | None
    failed: int


def make_decoder(stream: av.VideoStream, threads: bool) -> av.VideoCodecContext:
    """Return the decoder that gives a stream as players show it."""
    decoder = stream.codec_context
    if decoder.name in ALPHA_DECODERS and "alpha_mode" in map(str.lower, stream.metadata):
        decoder = av.VideoCodecContext.create(ALPHA_DECODERS[decoder.name], "r")  # type: ignore[assignment]
    # Threads take whole frames where they can: with slices, the H.264 decoder reports no damage.
    decoder.thread_type, decoder.thread_count = "AUTO", 0 if threads else 1
    return decoder


def stream_packets(container: InputContainer, stream: av.stream.Stream) -> Iterator[av.Packet]:
    """Yield a stream's packets, as far as the container can be read."""
    with suppress(av.FFmpegError):
        yield from filter(attrgetter("size"), container.demux(stream))


def _retag(frame: av.VideoFrame) -> av.VideoFrame:
    """Give a frame the colour matrix that players take it to have."""
    if frame.colorspace in NEAR_BT2020:
        frame.colorspace = BT2020
    elif frame.colorspace == UNSPECIFIED and (frame.width >= 1280 or frame.height > 576) and not frame.format.is_rgb:
        frame.colorspace = BT709
    return frame


def decode_packets(
    stream: av.VideoStream, decoder: av.VideoCodecContext, packets: Iterable[av.Packet]
) -> Generator[Decoded, None, int]:
    """Yield the frames in a stream's `packets`. Returns how many packets failed after the last frame."""
    failed, delay = 0, None
    unit, is_avi = stream.time_base or None, stream.container.format.name == "avi"
    for packet in chain(packets, [None]):
        try:
            frames = decoder.decode(packet)
        except av.FFmpegError:
            frames, failed = [], failed + 1
        for frame in frames:
            ticks = frame.pts
            if is_avi and decoder.has_b_frames:
                # It stores only decoding times, which run ahead by a fixed delay.
                delay = (frame.dts or 0) - (stream.start_time or 0) if delay is None else delay
                ticks = None if frame.dts is None else frame.dts - delay
            before = 0 if packet is None else failed  # Frames that were held back came before any failure.
            yield Decoded(_retag(frame), None if ticks is None or unit is None else unit * ticks, before)
            failed -= before
    return failed


@contextmanager
def opened_stream(path: Path, index: int) -> Iterator[tuple[InputContainer, av.VideoStream]]:
    """Open a file, and the video stream of this `index` in it."""
    with open_container(path) as container:
        stream = container.streams[index]
        assert isinstance(stream, av.VideoStream)
        yield container, stream


def decode(path: Path, index: int, threads: bool, seek: int | None = None) -> Generator[Decoded, None, int]:
    """`decode_packets`, for a file's stream of this `index`: from its start, or a keyframe near the tick `seek`."""
    with opened_stream(path, index) as (container, stream):
        if seek is not None:
            container.seek(seek, stream=stream)
        return (yield from decode_packets(stream, make_decoder(stream, threads), stream_packets(container, stream)))


class Clock:
    """Turns a file's times into a player's, which start from `origin` and only go forward.

    In a `broadcast`, a leap of over `LEAP` seconds is a join of two streams, and no pause. The seconds for which a
    live sender was `silent` before a frame are a pause in any case.
    """

    LEAP = 10

    def __init__(self, origin: Fraction, broadcast: bool) -> None:
        self.origin, self.broadcast = origin, broadcast
        self.last: Fraction | None = None
        self.next = Fraction(0)

    def __call__(self, time: Fraction | None, duration: Fraction, silent: Fraction | int = 0) -> Fraction:
        shown = self.next if time is None else time - self.origin
        is_join = self.broadcast and shown > self.next + (silent + self.LEAP)
        if self.last is not None and (shown <= self.last or is_join):
            resumed = self.next + silent if silent else self.next
            if abs(shown - self.last) > duration:  # More than jitter.
                self.origin += shown - resumed
            shown = resumed
        self.last, self.next = shown, shown + duration
        return shown
