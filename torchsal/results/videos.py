"""Writes pictures of the results as a video, with the source's timing and sound."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from torchsal.io.source import Source
from torchsal.results.encode import Encoding, VideoWriter
from torchsal.results.record import Record
from torchsal.results.timing import Timing


class ResultVideo:
    """A `Writer` that encodes the `picture` of each record."""

    def __init__(
        self, path: Path, source: Source, timing: Timing, encoding: Encoding, picture: Callable[[Record], np.ndarray]
    ) -> None:
        self.video, self.picture = VideoWriter(path, source.size, timing, encoding, source), picture
        self.finish, self.close = self.video.finish, self.video.close

    def write(self, record: Record) -> None:
        self.video.write(record.stamp, self.picture(record))
