"""Writes `clips/`: the source during each span of activity."""

from contextlib import closing
from pathlib import Path

from torchsal.counting.events import Activity, Event
from torchsal.io import open_source
from torchsal.io.source import Source
from torchsal.results.videos.encoder import FAITHFUL, VideoWriter
from torchsal.results.videos.timing import read_timing


class Excerpts:
    """A `Listener` that reads each span from the source again, with `pad` seconds around it, and numbers the clips."""

    def __init__(self, folder: Path, source: Source, pad: float) -> None:
        self.folder, self.source, self.pad = folder, source, pad
        self.spans: list[Activity] = []
        folder.mkdir()

    def add(self, event: Event) -> None:
        if isinstance(event, Activity):
            self.spans.append(event)

    def finish(self) -> None:
        timing, (first, last) = read_timing(self.source)._replace(is_part=True), self.source.part
        digits = max(4, len(str(len(self.spans))))
        for number, span in enumerate(self.spans, 1):
            start, end = max(span.start - self.pad, first or 0), min(span.end + self.pad, last or float("inf"))
            part = open_source(self.source.path, float(self.source.rate), start=start, end=end, partial=True)
            with (
                closing(
                    VideoWriter(self.folder / f"{number:0{digits}}.mp4", part.size, timing, FAITHFUL, part)
                ) as video,
                closing(part.frames()) as frames,
            ):
                for stamp, frame in frames:
                    video.write(stamp, frame.permute(1, 2, 0).contiguous().numpy())
                video.finish()

    def close(self) -> None:
        """Each clip is closed as it is written."""
