"""Writes a stream of results as the outputs that a user asked for."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from torchsal.io.source import Source
from torchsal.io.threads import Lane
from torchsal.results.boxes import BoxWriter
from torchsal.results.draw import Record, cutout, overlay

OUTPUTS = {
    "maps": "maps",
    "masks": "masks",
    "overlay": "overlay.mp4",
    "cutout": "cutout.webm",
    "report": "report.html",
    "boxes": "boxes.csv",
}
"""The name of each output in a result folder."""


class Writer(Protocol):
    """One output. `finish` completes it after the last record; `close` follows whether or not that happened."""

    def write(self, record: Record) -> None: ...
    def finish(self) -> None: ...
    def close(self) -> None: ...


def write_results(records: Iterable[Record], source: Source, folder: Path, save: Iterable[str], depth: int) -> None:
    """Write the `OUTPUTS` named in `save` into `folder`, each on a thread that is at most `depth` frames behind."""
    with ExitStack() as stack:
        writers = [stack.enter_context(closing(_writer(kind, folder / OUTPUTS[kind], source))) for kind in save]
        lanes = [(stack.enter_context(Lane(depth)), writer) for writer in writers]
        for record in records:
            for lane, writer in lanes:
                lane.put(writer.write, record)
        for lane, writer in lanes:
            lane.drain()
            writer.finish()


def _writer(kind: str, path: Path, source: Source) -> Writer:
    if kind in ("maps", "masks"):
        return _Images(path, (lambda record: record.saliency) if kind == "maps" else (lambda record: record.mask))
    if kind == "boxes":
        return BoxWriter(path)
    from torchsal.results.encode import H264, VP9_ALPHA  # Only the outputs from here on need PyAV.
    from torchsal.results.report import RunReport
    from torchsal.results.videos import ResultVideo

    if kind == "report":
        return RunReport(path, source)
    return (
        ResultVideo(path, source, H264, overlay) if kind == "overlay" else ResultVideo(path, source, VP9_ALPHA, cutout)
    )


class _Images:
    def __init__(self, folder: Path, picture: Callable[[Record], np.ndarray]) -> None:
        self.folder, self.picture = folder, picture
        folder.mkdir()

    def write(self, record: Record) -> None:
        # `imwrite` would not raise on a full disk.
        (self.folder / f"{record.stamp.name}.png").write_bytes(cv2.imencode(".png", self.picture(record))[1].data)

    def finish(self) -> None:
        """Each file is complete once it is written."""

    close = finish
