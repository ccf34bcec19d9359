"""Writes `clips/`: the source during each span of activity."""

from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import count, islice
from pathlib import Path

import av

from torchsal.counting.activity import ActivitySpans
from torchsal.counting.events import Activity, FrameTime
from torchsal.io import open_source
from torchsal.io.files.containers import open_stream, stream_packets
from torchsal.io.frames import Stamp
from torchsal.io.source import Source
from torchsal.results.manifest import CLIPS
from torchsal.results.parts import PART_SECONDS
from torchsal.results.record import FrameRecord, Writer
from torchsal.results.recording import Recording
from torchsal.results.videos.encoder import ENCODINGS, VideoWriter
from torchsal.results.videos.timing import Timing, read_timing


def cut_clips(folder: Path, source: Source, spans: Sequence[Activity], pad: float) -> None:
    """Read each span from a file again, with `pad` seconds around it, and write them as numbered clips."""
    folder.mkdir()
    timing, (first, last) = read_timing(source)._replace(is_part=True), source.part
    digits = max(4, len(str(len(spans))))
    for number, span in enumerate(spans, 1):
        start, end = max(span.start - pad, first or 0), min(span.end + pad, last or float("inf"))
        part = open_source(source.path, float(source.rate), start=start, end=end, partial=True)
        video = VideoWriter(folder / f"{number:0{digits}}.mp4", part.size, timing, ENCODINGS["clips"], part)
        with closing(video), closing(part.frames()) as frames:
            video.write_rgb(frames)
            video.finish()


@dataclass
class _OpenClip:
    """A live clip that is being written. It has frames of these `times`, and ends before `end`, once that is known."""

    path: Path
    video: VideoWriter
    times: list[float]
    end: float = float("inf")

    def add(self, record: FrameRecord) -> None:
        self.video.write(record)
        self.times.append(float(record.stamp.time))

    def finish(self, recording: Recording) -> None:
        """Complete the file. What was written while the span might have gone on is cut off, without encoding."""
        self.video.finish()
        if (wanted := sum(time < self.end for time in self.times)) == len(self.times):
            return
        if not wanted:
            return recording.release_file(self.path)
        shorter = recording.scratch / "clip.mp4"
        with open_stream(self.path, 0) as (whole, stream), av.open(str(shorter.absolute()), "w", "mp4") as part:
            copy = part.add_stream_from_template(stream)
            for packet in islice(stream_packets(whole, stream), wanted):
                packet.stream = copy
                part.mux(packet)
        shorter.replace(self.path)


class LiveClipWriter(Writer):
    """Begins a clip as soon as anything moves, since a live source cannot be read again.

    It holds the last `pad` seconds of frames, with which a clip begins.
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
        start, previous_span = float(record.stamp.time), self.spans.span
        now = FrameTime(record.stamp, start, start + float(record.stamp.duration))
        ids = [detection.id for detection in record.objects]
        ended = self.spans.update(now, ids, [detection.motion for detection in record.objects])
        if previous_span and (not self.spans.span or self.spans.span[0] is not previous_span[0]):
            self.end_span(ended)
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
        path = self.recording.claim_file((f"{CLIPS}{number:04}.mp4" for number in count(1)), first.time)
        video = VideoWriter(path, self.source.size, self.timing, ENCODINGS["clips"], self.source, "clips")
        self.current = _OpenClip(path, video, [])
        for record in leading:
            self.current.add(record)

    def end_span(self, ended: list[Activity]) -> None:
        """Let the current clip run out, or drop it if its span was only a glitch."""
        clip, self.current = self.current, None
        if clip and ended:
            clip.end = ended[0].end + self.pad - ActivitySpans.ROUNDING
            self.ending.append(clip)
        elif clip:
            clip.video.close()
            self.recording.release_file(clip.path)

    def finish(self) -> None:
        self.end_span(self.spans.finish())
        while self.ending:
            self.ending.pop(0).finish(self.recording)

    def close(self) -> None:
        for clip in filter(None, (*self.ending, self.current)):
            clip.video.close()
