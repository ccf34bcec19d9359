"""Decodes a video stream as a player does: past damage, and on one clock."""

from collections.abc import Generator, Iterable, Iterator
from fractions import Fraction
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import av
from av.video.frame import PictureType

from torchsal.io.colour.tone_mapping import BT709, BT2020
from torchsal.io.damage import Glitch
from torchsal.io.files.containers import open_stream, stream_packets
from torchsal.io.frames import Stamp

# The decoders for VP8 and VP9 with alpha, which FFmpeg's own ones drop.
ALPHA_DECODERS = {"vp8": "libvpx", "vp9": "libvpx-vp9"}
UNSPECIFIED = 2  # The number in H.273 of a colour matrix that is not stated.
NEAR_BT2020 = (10, 11, 12, 13)  # Colour matrices that FFmpeg does not convert, and that players take for BT.2020.
MAX_B_FRAMES = 16  # The most B-frames in a row that wait for the frame after them.


class DecodedFrame(NamedTuple):
    """A `frame`, its `time` in the file in seconds if it has one, and how many packets failed just before it."""

    frame: av.VideoFrame
    time: Fraction | None
    failed_packets: int


class StampedFrame(NamedTuple):
    """A decoded `frame` with its `stamp`.

    Attributes:
        is_corrupt: whether the frame's own data is damaged.
        lost_since: the time in seconds from which frames were lost just before it, if any were.
    """

    stamp: Stamp
    frame: av.VideoFrame
    is_corrupt: bool
    lost_since: Fraction | None


def make_decoder(stream: av.VideoStream, threads: bool) -> av.VideoCodecContext:
    """Return the decoder that gives a stream as players show it."""
    decoder = stream.codec_context
    if decoder.name in ALPHA_DECODERS and "alpha_mode" in map(str.lower, stream.metadata):
        decoder = av.VideoCodecContext.create(ALPHA_DECODERS[decoder.name], "r")  # type: ignore[assignment]
    # Threads take whole frames where they can: with slices, the H.264 decoder reports no damage.
    decoder.thread_type, decoder.thread_count = "AUTO", 0 if threads else 1
    return decoder


def _assume_colour_matrix(frame: av.VideoFrame) -> av.VideoFrame:
    """Give a frame the colour matrix that players take it to have."""
    if frame.colorspace in NEAR_BT2020:
        frame.colorspace = BT2020
    elif frame.colorspace == UNSPECIFIED and (frame.width >= 1280 or frame.height > 576) and not frame.format.is_rgb:
        frame.colorspace = BT709
    return frame


def decode_packets(
    stream: av.VideoStream, decoder: av.VideoCodecContext, packets: Iterable[av.Packet]
) -> Generator[DecodedFrame, None, int]:
    """Yield the frames in a stream's `packets`. Returns how many packets failed after the last frame."""
    failed_packets, delay = 0, None
    unit, is_avi = stream.time_base or None, stream.container.format.name == "avi"
    for packet in chain(packets, [None]):
        try:
            frames = decoder.decode(packet)
        except av.FFmpegError:
            frames, failed_packets = [], failed_packets + 1
        for frame in frames:
            ticks = frame.pts
            if is_avi and decoder.has_b_frames:
                # It stores only decoding times, which run ahead by a fixed delay.
                delay = (frame.dts or 0) - (stream.start_time or 0) if delay is None else delay
                ticks = None if frame.dts is None else frame.dts - delay
            time = None if ticks is None or unit is None else unit * ticks
            failed_before = 0 if packet is None else failed_packets  # Frames held back came before any failure.
            yield DecodedFrame(_assume_colour_matrix(frame), time, failed_before)
            failed_packets -= failed_before
    return failed_packets


def decode(path: Path, index: int, threads: bool, seek: int | None = None) -> Generator[DecodedFrame, None, int]:
    """Run `decode_packets` on a file's stream of this `index`, from its start or a keyframe near the tick `seek`."""
    with open_stream(path, index) as (container, stream):
        if seek is not None:
            container.seek(seek, stream=stream)
        return (yield from decode_packets(stream, make_decoder(stream, threads), stream_packets(container, stream)))


class PlaybackClock:
    """Turns a file's times into a player's, which start from `origin` and only go forward.

    In a `broadcast`, a leap of over `MAX_LEAP` seconds is a join of two streams, and no pause. The seconds for which a
    live sender was `silent` before a frame are a pause in any case.
    """

    MAX_LEAP = 10  # The longest step between two frames of a broadcast that is a pause, in seconds.

    def __init__(self, origin: Fraction, broadcast: bool) -> None:
        self.origin, self.broadcast = origin, broadcast
        self.last_time: Fraction | None = None
        self.next_time = Fraction(0)

    def __call__(self, time: Fraction | None, duration: Fraction, silent: Fraction | int = 0) -> Fraction:
        """Return when the next frame is shown, given its `time` in the file and its `duration`, all in seconds."""
        shown = self.next_time if time is None else time - self.origin
        is_join = self.broadcast and shown > self.next_time + (silent + self.MAX_LEAP)
        if self.last_time is not None and (shown <= self.last_time or is_join):
            resumed = self.next_time + silent if silent else self.next_time
            if abs(shown - self.last_time) > duration:  # More than jitter.
                self.origin += shown - resumed
            shown = resumed
        self.last_time, self.next_time = shown, shown + duration
        return shown


def mark_glitches(frames: Iterator[StampedFrame]) -> Iterator[tuple[StampedFrame, Glitch | None]]:
    """Yield each frame with what is wrong with it.

    Frames are predicted from one another, so damage lasts until the next keyframe. A B-frame mixes the frames around
    it, so it waits here for the later one.
    """
    b_frames: list[StampedFrame] = []
    patched = False
    for current in frames:
        if current.frame.pict_type == PictureType.B and len(b_frames) < MAX_B_FRAMES:
            b_frames.append(current)
            continue
        lost = any(other.lost_since is not None for other in (*b_frames, current))
        was_patched, patched = patched, current.is_corrupt or ((patched or lost) and not current.frame.key_frame)
        unsteady = was_patched != patched or current.is_corrupt or any(other.is_corrupt for other in b_frames)
        yield from ((other, "unsteady" if unsteady else "patched" if patched else None) for other in b_frames)
        yield current, "patched" if patched else "resumed" if lost else None
        b_frames = []
    yield from ((other, "unsteady" if other.is_corrupt else "patched" if patched else None) for other in b_frames)
