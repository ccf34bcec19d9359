"""The report's video and still pictures."""

import math
from collections import defaultdict
from pathlib import Path

import numpy as np

from torchsal.io.source import Source
from torchsal.results.parts import PART_SECONDS
from torchsal.results.record import FrameRecord
from torchsal.results.report.html import jpeg_data_uri
from torchsal.results.report.thumbnails import PREVIEW_SIDE, fit_size, shrink
from torchsal.results.videos.encoder import H264, VideoWriter, plane_layout
from torchsal.results.videos.interlacing import PROGRESSIVE
from torchsal.results.videos.timing import Timing
from torchsal.results.videos.yuv_planes import PlaneLayout


def _preview_timing(timing: Timing) -> Timing:
    """Return a variable rate, since the page finds a frame by its exact time, and no fields: shrinking blends them."""
    return timing._replace(constant=False, field_order=PROGRESSIVE)


def preview_layout(size: tuple[int, int], timing: Timing) -> PlaneLayout:
    """Return the layout of a record's picture `report`, for a source of `size`."""
    return plane_layout(fit_size(size, PREVIEW_SIDE), _preview_timing(timing), H264)


class ReportPictures:
    """Encodes the overlay to `path`, and keeps a few stills as data URIs.

    Attributes:
        size: the video's height and width, before H.264 makes them even.
        backdrop: the first frame, for the paths and the heat map.
        thumbnails: a view of each of the first `max_objects`, from where it was about its largest.
        anchors: at most `MAX_ANCHORS` overlays of anchors, evenly spread, each after its frame's name and time.
    """

    ANCHOR_SIDE = 280  # The most pixels on the long side of an anchor's picture.
    THUMBNAIL_SIDE = 72  # The most pixels on the long side of an object's thumbnail.
    VIDEO_BITS = 800_000_000  # The video's size, 100 MB, even for hours. Browsers refuse a data URI past 512 MB.
    SOUND_SECONDS = 1800  # A longer video has no sound.
    MAX_ANCHORS = 12
    MIN_GROWTH = 1.2  # A view must have this many times the area of an object's thumbnail to replace it.

    def __init__(self, path: Path, source: Source, timing: Timing, max_objects: int) -> None:
        seconds = min(source.count / source.rate, PART_SECONDS if source.live else math.inf)
        rate = str(min(4_000_000, round(self.VIDEO_BITS / seconds)))
        encoding = H264._replace(options=H264.options | {"crf": "27", "maxrate": rate, "bufsize": rate})
        self.size, sound = fit_size(source.size, PREVIEW_SIDE), source if seconds <= self.SOUND_SECONDS else None
        self.video = VideoWriter(path, self.size, _preview_timing(timing), encoding, sound, "report")
        self.backdrop, self.max_objects = "", max_objects
        self.thumbnails: dict[int, str] = {}
        self.areas: dict[int, int] = defaultdict(int)
        self.anchors: list[tuple[str, float, str]] = []
        self.anchor_count, self.stride = 0, 1

    def write(self, record: FrameRecord) -> None:
        self.video.write(record)
        self.backdrop = self.backdrop or jpeg_data_uri(shrink(record.image, PREVIEW_SIDE))
        for detection in record.objects:
            has_room = detection.id in self.areas or len(self.areas) < self.max_objects
            if has_room and detection.area > self.MIN_GROWTH * self.areas[detection.id]:
                x1, y1, x2, y2 = map(round, detection.box)
                crop = [plane[y1:y2, x1:x2] for plane in record.pictures["frame"]]
                self.areas[detection.id] = detection.area
                self.thumbnails[detection.id] = jpeg_data_uri(shrink(np.dstack(crop), self.THUMBNAIL_SIDE))
        if record.anchor:
            if self.anchor_count % self.stride == 0:
                image = self.video.make_frame(record.pictures["report"]).to_ndarray(format="rgb24")
                picture = jpeg_data_uri(shrink(image, self.ANCHOR_SIDE))
                self.anchors.append((record.stamp.name, float(record.stamp.time), picture))
            if len(self.anchors) > self.MAX_ANCHORS:
                self.anchors, self.stride = self.anchors[::2], 2 * self.stride
            self.anchor_count += 1
