"""Writes pictures of the results as a video, with the source's timing and sound."""

from pathlib import Path

from torchsal.io.source import Source
from torchsal.results.record import FrameRecord
from torchsal.results.videos.encoder import FAITHFUL, H264, PRORES, VP9_ALPHA, VideoWriter
from torchsal.results.videos.timing import Timing

ENCODINGS = {"overlay": H264, "cutout": VP9_ALPHA, "prores": PRORES, "clips": FAITHFUL}


class ResultVideo:
    """A `Writer` that encodes each record's picture of this `name`, which must come in its `plane_layout`."""

    def __init__(self, path: Path, source: Source, timing: Timing, name: str) -> None:
        self.video, self.name = VideoWriter(path, source.size, timing, ENCODINGS[name], source), name
        self.finish, self.close = self.video.finish, self.video.close

    def write(self, record: FrameRecord) -> None:
        self.video.write_planes(record.stamp, record.pictures[self.name])
