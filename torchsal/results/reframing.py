"""Writes `reframe.mp4` and `reframe.csv`."""

from contextlib import closing
from pathlib import Path

import cv2
import numpy as np

from torchsal.editing.framing import Framing
from torchsal.io.source import Source
from torchsal.results.encode import H264, VideoWriter
from torchsal.results.fields import PROGRESSIVE
from torchsal.results.record import Record
from torchsal.results.tables import Table, pixel_cells, text_cell
from torchsal.results.timing import Timing

FOR_VIEWING = H264._replace(options=H264.options | {"preset": "veryfast", "crf": "17"})


class Reframing(Table):
    """A `Writer` that plans the crops once it has seen every frame, and then reads the source again."""

    HEADER = ("frame", "time", "x1", "y1", "x2", "y2")

    def __init__(self, path: Path, source: Source, timing: Timing, aspect: str) -> None:
        self.path, self.source, self.timing, self.framing = path, source, timing, Framing(source.size, aspect)
        super().__init__(path.with_suffix(".csv"))

    def write(self, record: Record) -> None:
        assert record.ids is not None
        self.framing.add(record.ids, record.shot)

    def finish(self) -> None:
        source, size = self.source, self.framing.size
        crops = self.framing.crops(float(source.rate))
        if self.timing.field_order != PROGRESSIVE:  # Any other shift than by pairs of rows mixes the two fields.
            crops[:, 1::2] = (crops[:, 1::2] - crops[:, 1:2] % 2).round()
        with (
            closing(VideoWriter(self.path, size, self.timing, FOR_VIEWING, source)) as video,
            closing(source.frames()) as frames,
        ):
            for crop, (stamp, frame) in zip(crops, frames, strict=True):
                self.rows.writerow([text_cell(stamp.name), f"{float(stamp.time):.6f}", *pixel_cells(crop)])
                image, shift = cv2.merge(list(frame.numpy())), np.column_stack([np.eye(2), -crop[:2]])
                video.write(
                    stamp, cv2.warpAffine(image, shift, size[::-1], None, cv2.INTER_CUBIC, cv2.BORDER_REPLICATE)
                )
            video.finish()
        super().finish()
