"""The page that shows one run, and from which its command can be edited."""

from array import array
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from torchsal.counting.events import Event, Totals
from torchsal.io.damage import MissedFootage
from torchsal.io.frame_size import describe_size
from torchsal.io.source import Source
from torchsal.results.record import FrameRecord, Writer
from torchsal.results.report.command import Argument, Command
from torchsal.results.report.events import ReportEvents
from torchsal.results.report.heat_map import HeatMap
from torchsal.results.report.html import base64_pieces, polyline, write_page
from torchsal.results.report.pictures import ReportPictures
from torchsal.results.report.timeline import Timeline
from torchsal.results.tables.counts import RunCounter
from torchsal.results.videos.timing import Timing

CURVE_POINTS = 2000  # The most points of the confidence curve.


class ShotStart(NamedTuple):
    """A shot's first frame: its `position` among the page's frames, its `name` and its `time`."""

    position: int
    name: str
    time: float


class ReportWriter(Writer):
    """Writes `report.html`, for which it keeps a few numbers a frame. The `counter` must finish first.

    Without a `command`, the clip is taken to lie beside the page, as the demo's does. A page that is one part
    of a recording links to its other `pages`, and shows its own totals.
    """

    def __init__(
        self, path: Path, source: Source, timing: Timing, counter: RunCounter, command: Command | None, pages: list[str]
    ) -> None:
        self.path, self.source, self.preview, self.other_pages = path, source, path.with_suffix(".mp4"), pages
        self.totals = Totals(counter.options.lines, counter.options.zones)
        self.command = command or Command(Argument("", "", source.path.name), [Argument("--save", "report")], "edited")
        self.pictures = ReportPictures(self.preview, source, timing, Timeline.MAX_ROWS)
        self.timeline, self.heat, self.events = Timeline(source.size), HeatMap(source.size), ReportEvents()
        counter.on_event = self.add_event
        self.numbers, self.times, self.confidence, self.anchors = array("q"), array("d"), array("d"), array("d")
        self.shots: dict[int, ShotStart] = {}
        self.active_frames, self.end = 0, 0.0

    def add_event(self, event: Event) -> None:
        self.totals.add(event)
        self.events.add(event)

    def write(self, record: FrameRecord) -> None:
        time, duration = float(record.stamp.time), float(record.stamp.duration)
        self.end, self.active_frames = time + duration, self.active_frames + (record.box is not None)
        self.pictures.write(record)
        self.timeline.add(record.objects, time, self.end)
        self.heat.add(record.objects, duration)
        if record.shot not in self.shots:
            self.shots[record.shot] = ShotStart(len(self.times), record.stamp.name, time)
        if record.anchor:
            self.anchors.append(time)
        self.times.append(time)
        self.numbers.append(record.number)
        self.confidence.append(record.confidence)

    def confidence_chart(self, zero: float) -> dict[str, Any]:
        """Return the page's values for the curve, the anchors and the shots."""
        xs, confidence = (np.asarray(self.times) - zero) / (self.end - zero), np.asarray(self.confidence)
        # A long clip's curve shows the lowest value of each stretch, so that no dip is lost.
        starts = np.arange(0, len(xs), -(-len(xs) // CURVE_POINTS))
        stops = [start.position for start in self.shots.values()][1:] + [len(xs)]
        return {
            "curve": polyline([*xs[starts], 1], [*np.minimum.reduceat(confidence, starts), confidence[-1]]),
            "ticks": np.unique((1000 * (np.asarray(self.anchors) - zero) / (self.end - zero)).round()),
            "shots": [
                (start, stop - start.position, confidence[start.position : stop].mean())
                for start, stop in zip(self.shots.values(), stops, strict=True)
            ],
        }

    def missed(self) -> MissedFootage:
        """Return what was never analysed. Of a live source, that is only since the page before."""
        if not self.source.live:
            return self.source.missed()
        skipped = self.numbers[-1] - self.numbers[0] + 1 - len(self.numbers)
        damage = [span for span in self.source.damage_so_far() if span.end >= self.times[0] - 1e-6]
        return MissedFootage.of(skipped, damage)

    def finish(self) -> None:
        video = self.pictures.video
        video.finish()
        assert video.first is not None
        zero = float(video.timing.start_time(video.first))
        crossings, visits, activity = self.events.sorted_events()
        for_script = {
            "size": self.source.size,
            "preview": self.pictures.size,
            "zero": zero,
            "seconds": self.end - zero,
            "times": [round(time - zero, 4) for time in self.times],
            "numbers": list(self.numbers),
            "clip": self.command.clip._asdict(),
            "options": [option._asdict() for option in self.command.options],
            "folder": self.command.folder,
        }
        write_page(
            self.path,
            "run.html",
            title=self.source.path.resolve().name,
            run=for_script,
            size=describe_size(self.source.size),
            count=len(self.times),
            active_frames=self.active_frames,
            zero=zero,
            seconds=self.end - zero,
            video=base64_pieces(self.preview),
            pictures=self.pictures,
            timeline=self.timeline,
            heat=self.heat,
            totals=self.totals,
            notices=[f"{sentence[0].upper()}{sentence[1:]}."] if (sentence := self.missed().caveat()) else [],
            other_pages=self.other_pages,
            crossings=crossings,
            visits=visits,
            activity=activity,
            charts=self.events.charts(list(self.totals.lines), list(self.totals.zones), zero, self.end),
            **self.confidence_chart(zero),
        )
        self.preview.unlink()

    def close(self) -> None:
        self.pictures.video.close()
