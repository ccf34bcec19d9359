"""The page that shows one run: overlay, objects, confidence, anchors and shots."""

from array import array
from pathlib import Path
from typing import NamedTuple

import numpy as np

from torchsal.io.source import Source, describe_size
from torchsal.results.command import Command
from torchsal.results.counts import Counting
from torchsal.results.draw import fitted, overlay, shrink
from torchsal.results.encode import H264, VideoWriter
from torchsal.results.fields import PROGRESSIVE
from torchsal.results.pages import base64_pieces, picture_uri, polyline, write_page
from torchsal.results.record import Record
from torchsal.results.timeline import Timeline
from torchsal.results.timing import Timing

PREVIEW_SIDE = 854
PREVIEW_BITS = 800_000_000  # Browsers refuse a data URI past 512 MB; this keeps hours of video at 100 MB.
SOUND_SECONDS = 1800
PICTURES = 12
CURVE_POINTS = 2000


class Moment(NamedTuple):
    """A frame that the page links to."""

    position: int
    name: str
    time: float


class RunReport:
    """A `Writer` that keeps a few numbers a frame, and at most `PICTURES` pictures of anchors, evenly spread."""

    def __init__(self, path: Path, source: Source, timing: Timing, counting: Counting, command: Command | None) -> None:
        self.counting, self.command = counting, command
        self.path, self.source, self.preview = path, source, path.with_suffix(".mp4")
        seconds = source.count / source.rate
        rate = str(min(4_000_000, round(PREVIEW_BITS / seconds)))
        encoding = H264._replace(options=H264.options | {"crf": "27", "maxrate": rate, "bufsize": rate})
        size, sound = fitted(source.size, PREVIEW_SIDE), source if seconds <= SOUND_SECONDS else None
        # The page finds a frame by its stamp's exact time, and shrinking blends the fields.
        timing = timing._replace(constant=False, field_order=PROGRESSIVE)
        self.video = VideoWriter(self.preview, size, timing, encoding, sound, preview=True)
        self.numbers = array("q")
        self.times, self.confidence, self.found, self.anchors = array("d"), array("d"), array("b"), array("q")
        self.shots: dict[int, Moment] = {}
        self.pictures: list[tuple[Moment, str]] = []
        self.stride, self.end, self.timeline = 1, 0.0, Timeline()

    def write(self, record: Record) -> None:
        image = shrink(overlay(record), PREVIEW_SIDE)
        self.video.write(record.stamp, image)
        moment = Moment(len(self.times), record.stamp.name, float(record.stamp.time))
        self.timeline.add(record)
        self.shots.setdefault(record.shot, moment)
        self.times.append(moment.time)
        self.numbers.append(record.number)
        self.confidence.append(record.confidence)
        self.found.append(record.box is not None)
        self.end = float(record.stamp.time + record.stamp.duration)
        if record.anchor:
            if len(self.anchors) % self.stride == 0:
                self.pictures.append((moment, picture_uri(shrink(image, 280))))
            if len(self.pictures) > PICTURES:
                self.pictures, self.stride = self.pictures[::2], 2 * self.stride
            self.anchors.append(moment.position)

    def finish(self) -> None:
        self.video.finish()
        assert self.video.first is not None
        zero = float(self.video.timing.zero(self.video.first))
        across, confidence = (np.asarray(self.times) - zero) / (self.end - zero), np.asarray(self.confidence)
        # A long clip's curve shows the lowest value of each stretch, so that no dip is lost.
        starts = np.arange(0, len(across), -(-len(across) // CURVE_POINTS))
        stops = [moment.position for moment in self.shots.values()][1:] + [len(across)]
        write_page(
            self.path,
            "run.html",
            title=self.source.path.resolve().name,
            size=describe_size(self.source.size),
            count=len(across),
            found=sum(self.found),
            zero=zero,
            seconds=self.end - zero,
            pixels=self.source.size,
            numbers=list(self.numbers),
            times=[round(time - zero, 4) for time in self.times],
            timeline=self.timeline,
            video=base64_pieces(self.preview),
            curve=polyline([*across[starts], 1], [*np.minimum.reduceat(confidence, starts), confidence[-1]]),
            anchor_count=len(self.anchors),
            ticks=np.unique((1000 * across[self.anchors]).round()),
            pictures=self.pictures,
            shots=[
                (start, stop - start.position, confidence[start.position : stop].mean())
                for start, stop in zip(self.shots.values(), stops, strict=True)
            ],
        )
        self.preview.unlink()

    def close(self) -> None:
        self.video.close()
