"""Writes `clips/` for a live source, which cannot be read again."""

from collections import deque
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import av

from torchsal.counting.activity import ActivitySpans
from torchsal.counting.events import Activity, FrameTime
from torchsal.io.decoding import opened_stream, stream_packets
from torchsal.io.source import Source
from torchsal.results.encode import VideoWriter, plane_layout
from torchsal.results.excerpts import FAITHFUL
from torchsal.results.record import Record
from torchsal.results.timing import Timing


@dataclass
class _OpenClip:
    """A clip that is being written. It has frames of these `times`, and ends before `end`, once that is known."""

    path: Path
    video: VideoWriter
    times: list[float]
    end: float = float("inf")

    def add(self, record: Record) -> None:
        self.video.write_planes(record.stamp, record.pictures["clips"])
        self.times.append(float(record.stamp.time))

    def finish(self) -> None:
        """Complete the file. What was written while the span might have gone on is cut off, without encoding."""
        self.video.finish()
        if (wanted := sum(time < self.end for time in self.times)) == len(self.times):
            return
        shorter = self.path.with_name(f".{self.path.stem}")
        with opened_stream(self.path, 0) as (whole, stream), av.open(str(shorter.absolute()), "w", "mp4") as part:
            copy = part.add_stream_from_template(stream)
            for packet in islice(stream_packets(whole, stream), wanted):
                packet.stream = copy
                part.mux(packet)
        shorter.replace(self.path)


class LiveExcerpts:
    """A `Writer` that begins a clip as soon as anything moves, with the `pad` seconds before that, which it holds.

    Attributes:
        layout: that of each record's picture `clips`.
    """

    def __init__(self, folder: Path, source: Source, timing: Timing, gap: float, pad: float) -> None:
        self.folder, self.source, self.timing, self.pad = folder, source, timing._replace(is_part=True), pad
        self.spans, self.layout = ActivitySpans(gap), plane_layout(source.size, timing, FAITHFUL)
        self.recent: deque[Record] = deque()
        self.current: _OpenClip | None = None
        self.ending: list[_OpenClip] = []
        self.count = 0
        folder.mkdir(exist_ok=True)

    def write(self, record: Record) -> None:
        start, before = float(record.stamp.time), self.spans.span
        now = FrameTime(record.stamp, start, start + float(record.stamp.duration))
        over = self.spans.update(now, [one.id for one in record.objects], [one.motion for one in record.objects])
        if before and (not self.spans.span or self.spans.span[0] is not before[0]):
            self.end_span(over)
        while self.recent and float(self.recent[0].stamp.time) < start - self.pad - ActivitySpans.ROUNDING:
            self.recent.popleft()
        if self.spans.span and not self.current:
            self.begin_span()
        while self.ending and self.ending[0].end <= start:
            self.ending.pop(0).finish()
        for clip in filter(None, (*self.ending, self.current)):
            clip.add(record)
        self.recent.append(record._replace(pictures={"clips": [plane.copy() for plane in record.pictures["clips"]]}))

    def begin_span(self) -> None:
        self.count += 1
        path = self.folder / f"{self.count:04}.mp4"
        self.current = _OpenClip(path, VideoWriter(path, self.source.size, self.timing, FAITHFUL, self.source), [])
        for record in self.recent:
            self.current.add(record)

    def end_span(self, over: list[Activity]) -> None:
        """Let the current clip run out, or drop it if its span was only a glitch."""
        clip, self.current = self.current, None
        if clip and over:
            clip.end = over[0].end + self.pad - ActivitySpans.ROUNDING
            self.ending.append(clip)
        elif clip:
            clip.video.close()
            clip.path.unlink(missing_ok=True)
            self.count -= 1

    def finish(self) -> None:
        self.end_span(self.spans.finish())
        while self.ending:
            self.ending.pop(0).finish()

    def close(self) -> None:
        for clip in filter(None, (*self.ending, self.current)):
            clip.video.close()
