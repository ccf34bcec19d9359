"""All that the report takes of a frame's pixels."""

import math
from collections import defaultdict
from pathlib import Path

import numpy as np

from torchsal.io.source import Source
from torchsal.results.parts import PART_SECONDS
from torchsal.results.record import FrameRecord
from torchsal.results.report.html import picture_uri
from torchsal.results.report.thumbnails import PREVIEW_SIDE, fitted, shrink
from torchsal.results.videos.encoder import H264, VideoWriter, plane_layout
from torchsal.results.videos.interlacing import PROGRESSIVE
from torchsal.results.videos.timing import Timing
from torchsal.results.videos.yuv_planes import PlaneLayout


def _preview_timing(timing: Timing) -> Timing:
    """The page finds a frame by its stamp's exact time, and shrinking blends the fields."""
    return timing._replace(constant=False, field_order=PROGRESSIVE)


def preview_layout(size: tuple[int, int], timing: Timing) -> PlaneLayout:
    """Return the layout of a record's picture `report`, for a source of `size`."""
    return plane_layout(fitted(size, PREVIEW_SIDE), _preview_timing(timing), H264)


class ReportPictures:
    """Encodes the overlay to `path`, and keeps a few stills as data URIs.

    Attributes:
        size: the video's height and width, before H.264 makes them even.
        backdrop: the first frame, for the paths and the heat map.
        thumbnails: a view of each of the first `most_objects`, from where it was about its largest.
        anchors: at most `ANCHORS` overlays of anchors, evenly spread, each after its frame's name and time.
    """

    ANCHOR_SIDE, THUMBNAIL_SIDE = 280, 72
    BITS = 800_000_000  # Browsers refuse a data URI past 512 MB; this keeps hours of video at 100 MB.
    SOUND_SECONDS = 1800
    ANCHORS = 12
    LARGER = 1.2  # A view must be this much larger to replace a thumbnail.

    def __init__(self, path: Path, source: Source, timing: Timing, most_objects: int) -> None:
        seconds = min(source.count / source.rate, PART_SECONDS if source.live else math.inf)
        rate = str(min(4_000_000, round(self.BITS / seconds)))
        encoding = H264._replace(options=H264.options | {"crf": "27", "maxrate": rate, "bufsize": rate})
        self.size, sound = fitted(source.size, PREVIEW_SIDE), source if seconds <= self.SOUND_SECONDS else None
        self.video = VideoWriter(path, self.size, _preview_timing(timing), encoding, sound, preview=True)
        self.backdrop, self.most_objects = "", most_objects
        self.thumbnails: dict[int, str] = {}
        self.areas: dict[int, int] = defaultdict(int)
        self.anchors: list[tuple[str, float, str]] = []
        self.anchors_seen, self.stride = 0, 1

    def write(self, record: FrameRecord) -> None:
        self.video.write_planes(record.stamp, planes := record.pictures["report"])
        self.backdrop = self.backdrop or picture_uri(shrink(record.image, PREVIEW_SIDE))
        for one in record.objects:
            has_room = one.id in self.areas or len(self.areas) < self.most_objects
            if has_room and one.area > self.LARGER * self.areas[one.id]:
                x1, y1, x2, y2 = map(round, one.box)
                self.areas[one.id], crop = one.area, [plane[y1:y2, x1:x2] for plane in record.pictures["frame"]]
                self.thumbnails[one.id] = picture_uri(shrink(np.dstack(crop), self.THUMBNAIL_SIDE))
        if record.anchor:
            if self.anchors_seen % self.stride == 0:
                image = self.video.frame_of(planes).to_ndarray(format="rgb24")
                picture = picture_uri(shrink(image, self.ANCHOR_SIDE))
                self.anchors.append((record.stamp.name, float(record.stamp.time), picture))
            if len(self.anchors) > self.ANCHORS:
                self.anchors, self.stride = self.anchors[::2], 2 * self.stride
            self.anchors_seen += 1
