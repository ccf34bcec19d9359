"""Reads a video file."""

from bisect import bisect_left
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from fractions import Fraction
from itertools import chain, dropwhile, islice
from pathlib import Path

import av
import numpy as np
from av.format import Flags

from torchsal.io.colour.display import DisplayTransform, VideoPixels
from torchsal.io.colour.tone_mapping import is_hdr, peak_light
from torchsal.io.damage import Damage, Glitch, Truncation, add_damage
from torchsal.io.errors import FileError, as_file_error
from torchsal.io.files.containers import declared_margins, main_stream, open_container, to_fraction
from torchsal.io.files.decoding import DecodedFrame, PlaybackClock, StampedFrame, decode, mark_glitches
from torchsal.io.files.packets import NO_TIME, index_packets
from torchsal.io.files.sampling import sample_video_frames
from torchsal.io.files.truncation import ProbedFile
from torchsal.io.frame_size import check_size
from torchsal.io.frames import Pixels, Stamp, StoredFrame
from torchsal.io.part import Part
from torchsal.io.source import Source


class VideoSource(Source):
    """A `part` of a video file. See `Source`.

    Where each packet is one frame at a time of its own, a frame's index is its rank among those times. A reading can
    then seek, and a frame that fails leaves the others' names alone. Any other file is decoded from its start.

    Attributes:
        origin: the file's timestamp, in seconds, that a player shows as zero.
        margins: the stored pixels that a player hides.
    """

    MAX_MISSING_SHARE = 0.25  # A file that lacks more than this share of its length is refused.
    LENGTH_TOLERANCE = 2  # A complete file may fall short of its declared length by this many frames.
    PROBED_FRAMES = 6  # This many frames are decoded at first, to see whether each packet is one frame.
    TONE_SAMPLES = 8  # The highlights of HDR are judged from this many frames.

    origin: Fraction
    has_previews = True

    def __init__(self, path: Path, part: Part, partial: bool) -> None:
        self.path, self.files, self.damage = path, [path], []
        self._failed_at_end = 0
        with as_file_error(path, "not a video, or its header is damaged or truncated", av.FFmpegError):
            self._read_container()
            self._check_complete(partial)
            with closing(decode(path, self._stream_index, threads=False)) as decoded:
                first_frames = list(islice(decoded, self.PROBED_FRAMES))
        if not first_frames:
            raise FileError(f"{path}: truncated or damaged; no frame can be decoded")
        if len(self._packets.ticks) <= 1 and (self._format == "image2" or self._format.endswith("_pipe")):
            raise FileError(f"{path}: a still image, not a video; pass the folder that holds the frames")
        self.origin = min(self.origin, first_frames[0].time or Fraction(0))
        self._leading_ticks = self._find_leading_ticks(first_frames[0])
        self._ticks = self._find_frame_ticks(first_frames)
        self._first_frame = first_frames[0].frame
        self._display = DisplayTransform(self._first_frame, self._pixel_aspect, self.margins)
        self.size = self._display.size
        check_size(path, *self.size)
        if is_hdr(self._first_frame):
            self._display.peak = self._sample_peak()
        self._select(part)

    def _read_container(self) -> None:
        with ProbedFile(str(self.path.absolute())) as file, open_container(file) as container:
            stream, self._format = main_stream(self.path, container), container.format.name
            check_size(self.path, stream.codec_context.height, stream.codec_context.width)
            self.rate = to_fraction(stream.guessed_rate or stream.average_rate or 25)
            self._stream_index, self._pixel_aspect = stream.index, to_fraction(stream.sample_aspect_ratio)
            self.margins = declared_margins(container, stream)
            self._codec, self._time_base = stream.codec_context.name, to_fraction(stream.time_base) or 1 / self.rate
            # Broadcast streams carry a running clock, of which players show only the time elapsed.
            self._is_broadcast = Flags.ts_discont in Flags(container.format.flags)
            self.origin = Fraction(container.start_time or 0, av.time_base) if self._is_broadcast else Fraction(0)
            self._packets = index_packets(container, stream, file)
            self._missing_bytes = 1 - file.size / file.riff_size() if self._format == "webp_anim" else 0  # A share.

    def _check_complete(self, partial: bool) -> None:
        packets = self._packets
        missing = packets.missing_seconds / max(packets.seconds + packets.missing_seconds, 1e-3)
        missing += packets.zeroed_count / max(len(packets.ticks), self.PROBED_FRAMES)
        missing = max(missing, self._missing_bytes)
        if missing > self.MAX_MISSING_SHARE and not partial:
            advice = "--partial, or partial=True in Python, reads what there is"
            raise FileError(f"{self.path}: truncated; {min(missing, 1):.0%} of it is missing. {advice}")

    def _find_leading_ticks(self, first: DecodedFrame) -> list[int]:
        """Return the ticks of the frames that players show before the first keyframe, though their references are gone.

        They do so for HEVC, from the last gap in time on. Those frames are grey, so the keyframe replaces them.
        """
        ticks = np.sort(self._packets.ticks[: int(self._packets.is_keyframe.argmax())])
        if self._codec != "hevc" or not len(ticks) or ticks[0] == NO_TIME or first.frame.pts is None:
            return []
        ticks = ticks[ticks < first.frame.pts]
        gaps = np.flatnonzero(np.diff(ticks) > 1.5 / float(self.rate * self._time_base))
        return ticks[gaps[-1] + 1 if len(gaps) else 0 :].tolist()

    def _find_frame_ticks(self, first_frames: list[DecodedFrame]) -> np.ndarray | None:
        """Return each frame's tick in order, if the packets tell."""
        ticks, times = np.sort(self._packets.ticks), [decoded.time for decoded in first_frames]
        hides_frames = self._codec == "vp8"
        if self._packets.time_runs_back or self._leading_ticks or hides_frames or times[0] is None:
            return None
        if not len(ticks) or ticks[0] == NO_TIME or not np.diff(ticks).all():
            return None
        if self._is_broadcast and (np.diff(ticks) > PlaybackClock.MAX_LEAP / float(self._time_base)).any():
            return None
        ticks = ticks[ticks >= int(times[0] / self._time_base)]
        paired = [tick * self._time_base for tick in ticks[: len(times)].tolist()] == times
        paired = paired and [decoded.frame.pts for decoded in first_frames] == ticks[: len(times)].tolist()
        return ticks if paired else None

    def _index_at(self, seconds: Fraction) -> int:
        """Return the index of the first frame from `seconds` on."""
        assert self._ticks is not None
        return bisect_left(self._ticks, seconds, key=self._tick_to_seconds)

    def _tick_to_seconds(self, tick: int) -> Fraction:
        return int(tick) * self._time_base - self.origin

    def _select(self, part: Part) -> None:
        start, end = part.bounds()
        if self._ticks is not None:
            count, length = self._index_at(end) - self._index_at(start), self._tick_to_seconds(self._ticks[-1])
        else:
            length = len(self._packets.ticks) / self.rate
            count = max(round((min(end, length) - start) * self.rate), 1)
        if count < 1:
            raise part.no_frames_error(self.path, length)
        self.part, self.count = part, count

    def _sample_peak(self) -> float:
        """Return the brightest light in some frames from all over the file, so that every part gets the same tones."""
        spans = [] if self._ticks is None else np.array_split(self._ticks, min(self.TONE_SAMPLES, len(self._ticks)))
        samples = chain.from_iterable(islice(self._read_from(self._tick_to_seconds(span[-1])), 1) for span in spans)
        return max([self._display.peak, *(peak_light(stamped.frame) for stamped, _ in samples)])

    def _decode_from(self, start: Fraction) -> Iterator[DecodedFrame]:
        """Decode from a keyframe early enough for the frame at `start`. Some containers seek past the one asked for."""
        packets = self._packets
        # With threads, an error costs good frames too. Raw H.264 that stops within a header gives no earlier sign.
        threads = not (packets.corrupt_ticks or packets.is_truncated or packets.zeroed_count or self._format == "h264")
        key_ticks = np.sort(packets.ticks[packets.is_keyframe]) if self._ticks is not None else np.zeros(0)
        for key in key_ticks[1 : bisect_left(key_ticks, start, key=self._tick_to_seconds)][::-1][:3]:
            with suppress(av.FFmpegError), closing(decode(self.path, self._stream_index, threads, int(key))) as decoded:
                first = next(decoded, None)
                if first and first.frame.key_frame and first.time is not None and first.time - self.origin <= start:
                    yield first
                    self._failed_at_end = yield from decoded
                    return
        self._failed_at_end = yield from decode(self.path, self._stream_index, threads)

    def _stamp_frames(self, start: Fraction) -> Iterator[StampedFrame]:
        """Yield the frames from about `start` on, with their stamps."""
        clock, last, corrupt_ticks = PlaybackClock(self.origin, self._is_broadcast), None, self._packets.corrupt_ticks
        leading = [DecodedFrame(self._first_frame, tick * self._time_base, 0) for tick in self._leading_ticks]
        length, duration = 0, 1 / self.rate
        for frame, time, failed_packets in chain(leading, self._decode_from(start)):
            if frame.duration != length:
                length = frame.duration
                duration = length * self._time_base if length > 0 else 1 / self.rate
            expected, next_index = clock.next_time, 0 if last is None else self.frame_index(last.stamp) + 1
            time = clock(time, duration)
            is_next = self._ticks is None or (next_index < self._ticks.size and frame.pts == self._ticks[next_index])
            index = next_index if is_next else max(self._index_at(time), next_index)
            if last is None:
                starts_late = failed_packets > 0 or not self._packets.is_keyframe[:1].all()
                lost = index == 0 and not leading and time > 0 and starts_late
            elif self._ticks is not None and index > next_index and self._codec == "hevc":
                # Players show the frames that lack a reference, which this FFmpeg leaves out.
                for missing in range(next_index, index):
                    stamp = Stamp(f"{missing:05d}", self._tick_to_seconds(self._ticks[missing]), duration)
                    yield StampedFrame(stamp, last.frame, True, None)
                lost = False
            else:
                is_late = bool(corrupt_ticks) and time > expected + duration / 2
                lost = failed_packets > 0 or index > next_index or is_late
            is_corrupt = frame.is_corrupt or index < len(leading) or frame.pts in corrupt_ticks
            since = min(expected, time - duration) if lost else None
            yield (last := StampedFrame(Stamp(f"{index:05d}", time, duration), frame, is_corrupt, since))

    def _read_from(self, start: Fraction) -> Iterator[tuple[StampedFrame, Glitch | None]]:
        return dropwhile(lambda marked: marked[0].stamp.time < start, mark_glitches(self._stamp_frames(start)))

    def _add_lost_end(self, damage: list[Damage], last: Stamp) -> None:
        """Add to `damage` what should have followed the `last` frame."""
        undecoded = 0 if self._ticks is None else len(self._ticks) - 1 - self.frame_index(last)
        since, undelivered = last.time + last.duration, Fraction(self._packets.missing_seconds)
        if undelivered > self.LENGTH_TOLERANCE / self.rate:
            add_damage(damage, Damage("lost", since, since + undecoded / self.rate + undelivered))
        elif self._packets.is_truncated or (self._failed_at_end and self._ticks is None):
            damage.append(Truncation("lost", since, since + 1 / self.rate))
        elif undecoded:
            add_damage(damage, Damage("lost", since, since + undecoded / self.rate))

    def stored_frames(self) -> Generator[StoredFrame, None, None]:
        start, end = self.part.bounds()
        damage: list[Damage] = []
        last = None
        with as_file_error(self.path, "cannot be decoded", av.FFmpegError):
            for (stamp, frame, _, lost_since), glitch in self._read_from(start):
                if lost_since is not None and lost_since < end:
                    add_damage(damage, Damage("lost", max(start, lost_since), min(stamp.time, end)))
                if self.part.end is not None and stamp.time >= end:
                    break
                if glitch in ("patched", "unsteady"):
                    add_damage(damage, Damage("patched", stamp.time, stamp.time + stamp.duration))
                check_size(self.path, frame.height, frame.width)
                yield StoredFrame(last := stamp, VideoPixels(frame, self._display), glitch)
            else:
                if last and last.time + last.duration < end:
                    self._add_lost_end(damage, last)
        if last is None:
            raise self.part.no_frames_error(self.path, len(self._packets.ticks) / self.rate)
        self._report_damage(damage)

    def sample_frames(self, stride: int) -> Generator[tuple[int, Pixels], None, None]:
        start = self.part.bounds()[0]
        first = round(start * self.rate) if self._ticks is None else self._index_at(start)
        if self._ticks is not None:  # Packets from before the first frame that can be decoded count too.
            first += len(self._packets.ticks) - len(self._ticks)
        wanted = range(first, first + self.count)
        for index, frame in sample_video_frames(self.path, self._stream_index, self._packets, wanted, stride):
            check_size(self.path, frame.height, frame.width)
            yield index - first, VideoPixels(frame, self._display)
