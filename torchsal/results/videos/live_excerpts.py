"""Writes `clips/` for a live source, which cannot be read again."""

from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path

import av

from torchsal.counting.activity import ActivitySpans
from torchsal.counting.events import Activity, FrameTime
from torchsal.io.files.decoding import opened_stream, stream_packets
from torchsal.io.source import Source, Stamp
from torchsal.results.manifest import CLIPS
from torchsal.results.parts import PART_SECONDS
from torchsal.results.record import FrameRecord
from torchsal.results.recording import Recording
from torchsal.results.videos.encoder import FAITHFUL, VideoWriter
from torchsal.results.videos.timing import Timing


@dataclass
class _OpenClip:
    """A clip that is being written. It has frames of these `times`, and ends before `end`, once that is known."""

    path: Path
    video: VideoWriter
    times: list[float]
    end: float = float("inf")

    def add(self, record: FrameRecord) -> None:
        self.video.write_planes(record.stamp, record.pictures["clips"])
        self.times.append(float(record.stamp.time))

    def finish(self, recording: Recording) -> None:
        """Complete the file. What was written while the span might have gone on is cut off, without encoding."""
        self.video.finish()
        if (wanted := sum(time < self.end for time in self.times)) == len(self.times):
            return
        if not wanted:
            return recording.drop_file(self.path)
        shorter = recording.scratch / "clip.mp4"
        with opened_stream(self.path, 0) as (whole, stream), av.open(str(shorter.absolute()), "w", "mp4") as part:
            copy = part.add_stream_from_template(stream)
            for packet in islice(stream_packets(whole, stream), wanted):
                packet.stream = copy
                part.mux(packet)
        shorter.replace(self.path)


class LiveExcerpts:
    """A `Writer` that begins a clip as soon as anything moves, with the `pad` seconds before that, which it holds.

    A span of over `PART_SECONDS` goes on in the next clip.
    """

    def __init__(self, recording: Recording, source: Source, timing: Timing, gap: float, pad: float) -> None:
        self.recording, self.source, self.timing, self.pad = recording, source, timing._replace(is_part=True), pad
        self.spans = ActivitySpans(gap)
        self.recent: deque[FrameRecord] = deque()
        self.current: _OpenClip | None = None
        self.ending: list[_OpenClip] = []
        (recording.folder / CLIPS).mkdir(exist_ok=True)

    def write(self, record: FrameRecord) -> None:
        start, before = float(record.stamp.time), self.spans.span
        now = FrameTime(record.stamp, start, start + float(record.stamp.duration))
        over = self.spans.update(now, [one.id for one in record.objects], [one.motion for one in record.objects])
        if before and (not self.spans.span or self.spans.span[0] is not before[0]):
            self.end_span(over)
        while self.recent and float(self.recent[0].stamp.time) < start - self.pad - ActivitySpans.ROUNDING:
            self.recent.popleft()
        if self.spans.span and not self.current:
            self.begin_clip([*self.recent, record][0].stamp, self.recent)
        elif self.current and start - self.current.times[0] >= PART_SECONDS:
            self.current.finish(self.recording)
            self.begin_clip(record.stamp, ())
        while self.ending and self.ending[0].end <= start:
            self.ending.pop(0).finish(self.recording)
        for clip in filter(None, (*self.ending, self.current)):
            clip.add(record)
        self.recent.append(record._replace(pictures={"clips": [plane.copy() for plane in record.pictures["clips"]]}))

    def begin_clip(self, first: Stamp, leading: Iterable[FrameRecord]) -> None:
        path = self.recording.new_file((f"{CLIPS}{number:04}.mp4" for number in count(1)), first.time)
        self.current = _OpenClip(path, VideoWriter(path, self.source.size, self.timing, FAITHFUL, self.source), [])
        for record in leading:
            self.current.add(record)

    def end_span(self, over: list[Activity]) -> None:
        """Let the current clip run out, or drop it if its span was only a glitch."""
        clip, self.current = self.current, None
        if clip and over:
            clip.end = over[0].end + self.pad - ActivitySpans.ROUNDING
            self.ending.append(clip)
        elif clip:
            clip.video.close()
            self.recording.drop_file(clip.path)

    def finish(self) -> None:
        self.end_span(self.spans.finish())
        while self.ending:
            self.ending.pop(0).finish(self.recording)

    def close(self) -> None:
        for clip in filter(None, (*self.ending, self.current)):
            clip.video.close()
