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

from torchsal.io.colour.aperture import declared_margins
from torchsal.io.colour.display import Display, VideoPixels
from torchsal.io.colour.tone_mapping import brightest, is_hdr
from torchsal.io.damage import Damage, Glitch, Truncation, check_missing, note
from torchsal.io.errors import FileError, blaming
from torchsal.io.files.decoding import Clock, Decoded, decode
from torchsal.io.files.glitches import Shown, with_glitches
from torchsal.io.files.packets import NO_TIME, WatchedFile, exact, list_packets, main_stream, open_container
from torchsal.io.files.sampling import sparse_frames
from torchsal.io.source import WHOLE, Part, Pixels, Source, Stamp, StoredFrame, check_size


class VideoSource(Source):
    """A `part` of a video file. See `Source`.

    Where each packet is one frame at a time of its own, a frame's index is its place among those times. A reading can
    then seek, and a frame that fails leaves the others' names alone. Any other file is decoded from its start.

    Attributes:
        origin: the file's timestamp, in seconds, that a player shows as zero.
        margins: the stored pixels that a player hides.
    """

    SLACK = 2  # Frames by which a complete file may fall short of its declared length.
    PROBED = 6  # Frames that show whether packets and frames pair off.
    TONE_SAMPLES = 8  # Frames from which the highlights of HDR are judged.

    origin: Fraction
    has_previews = True

    def __init__(self, path: Path, part: Part = WHOLE, partial: bool = False) -> None:
        self.path, self.files = path, [path]
        self.damage: list[Damage] = []
        self._failed_last = 0
        with blaming(path, "not a video, or its header is damaged or truncated", av.FFmpegError):
            self._read_container()
            self._check_complete(partial)
            with closing(decode(path, self._index, threads=False)) as decoded:
                opening = list(islice(decoded, self.PROBED))
        if not opening:
            raise FileError(f"{path}: truncated or damaged; no frame can be decoded")
        if len(self._packets.ticks) <= 1 and (self._format == "image2" or self._format.endswith("_pipe")):
            raise FileError(f"{path}: a still image, not a video; pass the folder that holds the frames")
        self.origin = min(self.origin, opening[0].time or Fraction(0))
        self._lead = self._plan_lead(opening[0])
        self._ticks = self._plan_ticks(opening)
        self._first = opening[0].frame
        self.size = Display(self._first, self._pixel_aspect, self.margins).size
        check_size(path, *self.size)
        peak = self._sample_peak() if is_hdr(self._first) else 0.0
        self._display = Display(self._first, self._pixel_aspect, self.margins, peak)
        self._select(part)

    def _read_container(self) -> None:
        with WatchedFile(str(self.path.absolute())) as file, open_container(file) as container:
            stream, self._format = main_stream(self.path, container), container.format.name
            check_size(self.path, stream.codec_context.height, stream.codec_context.width)
            self.rate = exact(stream.guessed_rate or stream.average_rate or 25)
            self._index, self._pixel_aspect = stream.index, exact(stream.sample_aspect_ratio)
            self.margins = declared_margins(container, stream)
            self._codec, self._unit = stream.codec_context.name, exact(stream.time_base) or 1 / self.rate
            # Broadcast streams carry a running clock, of which players show only the time elapsed.
            self._broadcast = Flags.ts_discont in Flags(container.format.flags)
            self.origin = Fraction(container.start_time or 0, av.time_base) if self._broadcast else Fraction(0)
            self._packets = list_packets(container, stream, file)

    def _check_complete(self, partial: bool) -> None:
        packets = self._packets
        missing = packets.lacking / max(packets.seconds + packets.lacking, 1e-3)
        missing += packets.blank / max(len(packets.ticks), self.PROBED)
        check_missing(self.path, missing, partial)

    def _plan_lead(self, first: Decoded) -> list[int]:
        """Return the ticks of the frames that players show before the first keyframe, though their references are gone.

        They do so for HEVC, from the last gap in time on. Those frames are grey mush, so the keyframe stands in.
        """
        ticks = np.sort(self._packets.ticks[: int(self._packets.keys.argmax())])
        if self._codec != "hevc" or not len(ticks) or ticks[0] == NO_TIME or first.frame.pts is None:
            return []
        ticks = ticks[ticks < first.frame.pts]
        gaps = np.flatnonzero(np.diff(ticks) > 1.5 / float(self.rate * self._unit))
        return ticks[gaps[-1] + 1 if len(gaps) else 0 :].tolist()

    def _plan_ticks(self, opening: list[Decoded]) -> np.ndarray | None:
        """Return each frame's tick in order, if the packets tell."""
        ticks, found = np.sort(self._packets.ticks), [one.time for one in opening]
        if self._packets.runs_back or self._lead or self._codec == "vp8" or found[0] is None:  # VP8 hides frames.
            return None
        if not len(ticks) or ticks[0] == NO_TIME or not np.diff(ticks).all():
            return None
        if self._broadcast and (np.diff(ticks) > Clock.LEAP / float(self._unit)).any():
            return None
        ticks = ticks[ticks >= int(found[0] / self._unit)]
        paired = [tick * self._unit for tick in ticks[: len(found)].tolist()] == found
        return (
            ticks if paired and all(one.frame.pts == tick for one, tick in zip(opening, ticks, strict=False)) else None
        )

    def _place(self, seconds: Fraction) -> int:
        """Return the index of the first frame from `seconds` on."""
        assert self._ticks is not None
        return bisect_left(self._ticks, seconds, key=self._time)

    def _time(self, tick: int) -> Fraction:
        return int(tick) * self._unit - self.origin

    def _select(self, part: Part) -> None:
        start, end = part.bounds()
        if self._ticks is not None:
            count, length = self._place(end) - self._place(start), self._time(self._ticks[-1])
        else:
            length = len(self._packets.ticks) / self.rate
            count = max(round((min(end, length) - start) * self.rate), 1)
        if count < 1:
            raise part.empty(self.path, length)
        self.part, self.count = part, count

    def _sample_peak(self) -> float:
        """Return the brightest light in some frames from all over the file, so that every part gets the same tones."""
        times = [] if self._ticks is None else np.array_split(self._ticks, min(self.TONE_SAMPLES, len(self._ticks)))
        samples = chain.from_iterable(islice(self._from(self._time(some[-1])), 1) for some in times)
        return max(map(brightest, chain([self._first], (shown.frame for shown, _ in samples))))

    def _decode_from(self, start: Fraction) -> Iterator[Decoded]:
        """Decode from a keyframe early enough for the frame at `start`. Some containers seek past the one asked for."""
        # With threads, an error costs good frames too. Raw H.264 that stops within a header gives no earlier sign.
        threads = not (self._packets.broken or self._packets.cut or self._packets.blank or self._format == "h264")
        keys = np.sort(self._packets.ticks[self._packets.keys]) if self._ticks is not None else np.zeros(0)
        for key in keys[1 : bisect_left(keys, start, key=self._time)][::-1][:3]:
            with suppress(av.FFmpegError), closing(decode(self.path, self._index, threads, int(key))) as decoded:
                first = next(decoded, None)
                if first and first.frame.key_frame and first.time is not None and first.time - self.origin <= start:
                    yield first
                    self._failed_last = yield from decoded
                    return
        self._failed_last = yield from decode(self.path, self._index, threads)

    def _timed(self, start: Fraction) -> Iterator[Shown]:
        """Yield the frames from about `start` on, with their stamps."""
        clock, last, broken = Clock(self.origin, self._broadcast), None, self._packets.broken
        lead = [Decoded(self._first, tick * self._unit, 0) for tick in self._lead]
        length, duration = 0, 1 / self.rate
        for frame, time, failed in chain(lead, self._decode_from(start)):
            if frame.duration != length:
                length, duration = frame.duration, frame.duration * self._unit if frame.duration > 0 else 1 / self.rate
            expected, index = clock.next, 0 if last is None else self.number(last.stamp) + 1
            time = clock(time, duration)
            is_next = self._ticks is None or (index < self._ticks.size and frame.pts == self._ticks[index])
            place = index if is_next else max(self._place(time), index)
            if last is None:
                lost = place == 0 and not lead and time > 0 and (failed > 0 or not self._packets.keys[0])
            elif place > index and self._codec == "hevc":
                # Players show the frames that lack a reference, which this FFmpeg leaves out.
                yield from (Shown(self._stamp(held, duration), last.frame, True, None) for held in range(index, place))
                lost = False
            else:
                lost = failed > 0 or place > index or (bool(broken) and time > expected + duration / 2)
            hurt = frame.is_corrupt or place < len(lead) or frame.pts in broken
            since = min(expected, time - duration) if lost else None
            yield (last := Shown(Stamp(f"{place:05d}", time, duration), frame, hurt, since))

    def _stamp(self, index: int, duration: Fraction) -> Stamp:
        assert self._ticks is not None
        return Stamp(f"{index:05d}", self._time(self._ticks[index]), duration)

    def _from(self, start: Fraction) -> Iterator[tuple[Shown, Glitch | None]]:
        return dropwhile(lambda one: one[0].stamp.time < start, with_glitches(self._timed(start)))

    def _note_the_end(self, damage: list[Damage], last: Stamp) -> None:
        """Add to `damage` what should have followed the `last` frame."""
        undecoded = 0 if self._ticks is None else len(self._ticks) - 1 - self.number(last)
        since, undelivered = last.time + last.duration, Fraction(self._packets.lacking)
        if undelivered > self.SLACK / self.rate:
            note(damage, Damage("lost", since, since + undecoded / self.rate + undelivered))
        elif self._packets.cut or (self._failed_last and self._ticks is None):
            damage.append(Truncation("lost", since, since + 1 / self.rate))
        elif undecoded:
            note(damage, Damage("lost", since, since + undecoded / self.rate))

    def stored(self) -> Generator[StoredFrame, None, None]:
        start, end = self.part.bounds()
        damage: list[Damage] = []
        last = None
        with blaming(self.path, "cannot be decoded", av.FFmpegError):
            for (stamp, frame, _, lost_since), glitch in self._from(start):
                if lost_since is not None and lost_since < end:
                    note(damage, Damage("lost", max(start, lost_since), min(stamp.time, end)))
                if self.part.end is not None and stamp.time >= end:
                    break
                if glitch in ("patched", "unsteady"):
                    note(damage, Damage("patched", stamp.time, stamp.time + stamp.duration))
                check_size(self.path, frame.height, frame.width)
                yield StoredFrame(last := stamp, VideoPixels(frame, self._display), glitch)
            else:
                if last and last.time + last.duration < end:
                    self._note_the_end(damage, last)
        if last is None:
            raise self.part.empty(self.path, len(self._packets.ticks) / self.rate)
        self._report(damage)

    def glimpses(self, stride: int) -> Generator[tuple[int, Pixels], None, None]:
        start = self.part.bounds()[0]
        first = round(start * self.rate) if self._ticks is None else self._place(start)
        if self._ticks is not None:  # Packets from before the first frame that can be decoded count too.
            first += len(self._packets.ticks) - len(self._ticks)
        for place, frame in sparse_frames(
            self.path, self._index, self._packets, range(first, first + self.count), stride
        ):
            check_size(self.path, frame.height, frame.width)
            yield place - first, VideoPixels(frame, self._display)
