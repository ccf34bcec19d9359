"""What a written video takes over from its source's timing: the frame rate, the timecode and the field order."""

import math
import re
from array import array
from contextlib import suppress
from fractions import Fraction
from itertools import chain, islice
from typing import NamedTuple

import av
import numpy as np
from av.container import InputContainer

from torchsal.io.files.containers import main_stream, open_container, stream_packets, to_fraction
from torchsal.io.files.video import VideoSource
from torchsal.io.frames import Stamp
from torchsal.io.source import Source
from torchsal.results.videos.interlacing import PROGRESSIVE, field_order

RATE_TOLERANCE = 2e-6  # Rates that differ by less than this share are one, as 29.97 and 30000/1001 are.
MIN_TIME_SCALE = 10_000  # The fewest ticks a second. FFmpeg doubles a smaller number.
VARIABLE_TIME_SCALE = 120_000  # The ticks a second in a video of variable rate.
MAX_STEP = 2**31 - 1  # The most ticks between two frames that an MP4 or a MOV can hold.
PROBED_PACKETS = 32  # How many packets are decoded, at most, to get the first frame.
TIMECODE = re.compile(r"(\d\d):(\d\d):(\d\d)([:;.])(\d{2,3})")
MAX_TIMECODE_RATE = 255  # The most frames a second that a timecode can count: QuickTime stores the rate in a byte.


class Timing(NamedTuple):
    """When a video's frames are shown.

    Attributes:
        rate: the usual number of frames a second.
        constant: whether all frames lie a whole number of steps apart, but for the rounding of their times.
        is_part: whether the video begins somewhere within its source.
        timecode: the timecode of the source's first frame, if it has one.
        start: the time of the source's first frame, in seconds.
        field_order: FFmpeg's code for the order of interlaced fields.
        longest_step: the most seconds between two frames.
    """

    rate: Fraction
    constant: bool = True
    is_part: bool = False
    timecode: str | None = None
    start: Fraction = Fraction(0)
    field_order: int = PROGRESSIVE
    longest_step: float = 0.0

    def tick(self) -> Fraction:
        """Return a unit of time that editors expect, and in which a constant rate is exact."""
        scale = self.rate.numerator if self.constant else VARIABLE_TIME_SCALE
        while scale < MIN_TIME_SCALE:
            scale *= 10
        while scale * self.longest_step > MAX_STEP and scale >= 10:
            scale //= 10
        return Fraction(1, scale)

    def start_time(self, first: Stamp) -> Fraction:
        """Return the source's time at which a video starts that has this `first` frame."""
        return first.time if self.is_part else Fraction(0)

    def frame_times(self, stamp: Stamp, first: Stamp) -> tuple[float, float]:
        """Return a frame's time and duration in a video that has this `first` frame."""
        rate, start, time, duration = map(float, (self.rate, first.time, stamp.time, stamp.duration))
        steps, zero = (time - start) * rate, start if self.is_part else 0
        if not self.constant or abs(steps - round(steps)) > 0.25:  # Only decoding tells the times of a raw stream.
            return time - zero, duration
        return start - zero + round(steps) / rate, max(round(duration * rate), 1) / rate

    def timecode_at(self, first: Stamp) -> str | None:
        """Return the timecode of a video that has this `first` frame. A part always has one, to show its origin."""
        if self.is_part:
            return advance_timecode(self.timecode, round((first.time - self.start) * self.rate), self.rate)
        return self.timecode and advance_timecode(self.timecode, 0, self.rate)


def read_timing(source: Source) -> Timing:
    """Return the timing of a source's part."""
    is_part = bool(source.part.start)
    if source.live:
        return Timing(source.rate, constant=False, is_part=is_part)
    if not isinstance(source, VideoSource):
        steps = (frame.stamp.time * source.rate for frame in source.stored_frames())
        constant = source.path.is_dir() or all(step.denominator == 1 for step in steps)
        return Timing(_snap_rate(source.rate), constant, is_part)
    with open_container(source.path) as container:
        stream = main_stream(source.path, container)
        unit, packets = to_fraction(stream.time_base) or 1 / source.rate, stream_packets(container, stream)
        opening = list(islice(packets, PROBED_PACKETS))
        shown = (packet.pts for packet in chain(opening, packets) if packet.pts is not None and not packet.is_discard)
        ticks = array("q", shown)
        frame = _first_frame(stream, opening)
        # A raw stream has no times, and its rate is only in its pictures.
        stated = [stream.average_rate, source.rate] if ticks else [stream.codec_context.framerate or source.rate]
        times = np.unique(ticks) * float(unit)
        rate, constant = _find_rate(times, unit, [to_fraction(guess) for guess in stated if guess])
        start = max((stream.start_time or 0) * unit - source.origin, Fraction(0))
        order = PROGRESSIVE if frame is None else field_order(stream, frame, source.margins)
        longest = float(np.diff(times).max(initial=0))
        return Timing(rate, constant, is_part, _read_timecode(container, stream, frame), start, order, longest)


def _find_rate(times: np.ndarray, unit: Fraction, stated: list[Fraction]) -> tuple[Fraction, bool]:
    """Return the rate of frames at these rising `times`, and whether it is constant.

    The rates that FFmpeg has `stated` can be poor estimates, so the usual ones near them go before any unusual one.
    """
    typical = Fraction(1 / np.median(np.diff(times))) if len(times) > 1 else stated[-1]
    stated = [_snap_rate(guess) for guess in stated if guess < 1.5 * typical] or [Fraction(max(round(typical), 1))]
    standard = [guess for rate in stated for guess in _standard_rates_near(rate)]
    for rate in sorted([*stated, *standard], key=lambda guess: guess not in standard):
        if _is_constant(times, rate, unit):
            return rate, True
    return stated[-1], False


def _standard_rates_near(rate: Fraction) -> list[Fraction]:
    """Return the whole rate and the NTSC one, such as 30 and 30000/1001, that lie within a percent of `rate`."""
    standard = Fraction(round(rate)), Fraction(1000 * round(rate), 1001)
    return [candidate for candidate in standard if math.isclose(candidate, rate, rel_tol=0.01)]


def _snap_rate(rate: Fraction) -> Fraction:
    """Return the rate that is meant by one that a container or a user has rounded, such as 19001/317 or 59.94."""
    same = (standard for standard in _standard_rates_near(rate) if math.isclose(standard, rate, rel_tol=RATE_TOLERANCE))
    return next(same, rate.limit_denominator(1001))


def _is_constant(times: np.ndarray, rate: Fraction, unit: Fraction) -> bool:
    """Return whether rising `times` lie on steps of `rate`, as nearly as milliseconds or their `unit` can say."""
    elapsed = times - times[:1]
    steps = (elapsed * float(rate)).round()
    rounding = min(max(float(unit), 1e-3), 1 / 600, 0.25 / float(rate))  # QuickTime's unit is the coarsest in use.
    errors = abs(elapsed - steps / float(rate))
    return bool(np.diff(steps).all() and (errors <= rounding + RATE_TOLERANCE * elapsed).all())


def _first_frame(stream: av.VideoStream, packets: list[av.Packet]) -> av.VideoFrame | None:
    for packet in (*packets, None):
        with suppress(av.FFmpegError):
            for frame in stream.codec_context.decode(packet):
                return frame
    return None


def _read_timecode(container: InputContainer, stream: av.VideoStream, frame: av.VideoFrame | None) -> str | None:
    """Return the timecode from wherever the format keeps it: a track, the file, or the coded pictures."""
    places = [stream.metadata, container.metadata, *(track.metadata for track in container.streams.data)]
    places += [] if frame is None else [frame.metadata]
    return next((value for tags in places for name, value in tags.items() if name.lower() == "timecode"), None)


def advance_timecode(timecode: str | None, frames: int, rate: Fraction) -> str | None:
    """Return the timecode that is `frames` later, or None if there are none at this `rate`.

    Text that is no timecode counts as 00:00:00:00. One with a semicolon is drop-frame, which skips the first labels of
    nine minutes in ten to keep up with the clock at 29.97 frames a second.
    """
    per_second = int(rate + Fraction(1, 2))  # As FFmpeg rounds, so that 12.5 counts to 13.
    if not 1 <= per_second <= MAX_TIMECODE_RATE:
        return None
    match = TIMECODE.fullmatch(timecode or "")
    hours, minutes, seconds, frame = map(int, match.group(1, 2, 3, 5)) if match else (0, 0, 0, 0)
    dropped = per_second // 15 if match and match[4] != ":" and per_second % 30 == 0 else 0
    minutes += 60 * hours
    count = (60 * minutes + seconds) * per_second + frame - dropped * (minutes - minutes // 10) + frames
    short_minute = 60 * per_second - dropped
    tens, rest = divmod(count, 10 * short_minute + dropped)
    label = count + dropped * (9 * tens + max(rest - dropped, 0) // short_minute)
    seconds, frame = divmod(label, per_second)
    return f"{seconds // 3600 % 24:02d}:{seconds // 60 % 60:02d}:{seconds % 60:02d}{';' if dropped else ':'}{frame:02d}"
