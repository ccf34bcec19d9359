"""Writes pictures of the results as a video, with the source's timing and sound."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from torchsal.io.source import Source
from torchsal.io.video import VideoSource
from torchsal.results.encode import Encoding, VideoWriter
from torchsal.results.record import Record


class ResultVideo:
    """A `Writer` that encodes the `picture` of each record."""

    def __init__(self, path: Path, source: Source, encoding: Encoding, picture: Callable[[Record], np.ndarray]) -> None:
        sound = source if isinstance(source, VideoSource) else None
        self.video, self.picture = VideoWriter(path, source.size, source.rate, encoding, sound), picture
        self.finish, self.close = self.video.finish, self.video.close

    def write(self, record: Record) -> None:
        self.video.write(record.stamp, self.picture(record))
