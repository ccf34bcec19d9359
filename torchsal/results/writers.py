"""Writes a stream of results as the outputs that a user asked for."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import cv2

from torchsal.io.source import Source
from torchsal.io.threads import Lane
from torchsal.results.boxes import BoxWriter
from torchsal.results.coco import CocoWriter
from torchsal.results.command import Command
from torchsal.results.counts import Counting, CountingOptions
from torchsal.results.draw import cutout, overlay
from torchsal.results.pictures import Pictures, ids_png, png
from torchsal.results.record import Record
from torchsal.results.tracks import EventWriter, MotWriter, TrackWriter

if TYPE_CHECKING:
    from torchsal.results.timing import Timing

OUTPUTS = {
    "maps": "maps",
    "masks": "masks",
    "objects": "objects",
    "overlay": "overlay.mp4",
    "cutout": "cutout.webm",
    "rgba": "rgba",
    "prores": "cutout.mov",
    "reframe": "reframe.mp4",
    "report": "report.html",
    "tracks": "tracks.csv",
    "events": "events.csv",
    "mot": "mot.txt",
    "coco": "coco.json",
    "counts": "counts.csv",
    "activity": "activity.csv",
    "clips": "clips",
    "boxes": "boxes.csv",
}
"""The name of each output in a result folder."""

COMPANIONS = {"reframe": ["reframe.csv"], "counts": ["crossings.csv", "visits.csv"]}
"""The other files that an output makes."""

COUNTED = {"counts", "activity", "clips"}
"""The outputs that `Counting` writes."""

WITH_IDS = {"objects", "overlay", "report", "tracks", "events", "mot", "coco", "reframe", *COUNTED}
WITH_ALPHA = {"cutout", "rgba", "prores"}


class Writer(Protocol):
    """One output. `finish` completes it after the last record; `close` follows whether or not that happened."""

    def write(self, record: Record) -> None: ...
    def finish(self) -> None: ...
    def close(self) -> None: ...


_PICTURES: dict[str, Callable[[Record], bytes]] = {
    "maps": lambda record: png(record.saliency),
    "masks": lambda record: png(record.mask),
    "objects": ids_png,
    "rgba": lambda record: png(cv2.cvtColor(cutout(record), cv2.COLOR_RGBA2BGRA)),
}
_TABLES: dict[str, Callable[[Path], Writer]] = {
    "boxes": BoxWriter,
    "tracks": TrackWriter,
    "events": EventWriter,
    "mot": MotWriter,
}


def output_names(save: Sequence[str]) -> list[str]:
    """Return the files and folders that these outputs make."""
    return [*(name for kind in save for name in COMPANIONS.get(kind, ())), *(OUTPUTS[kind] for kind in save)]


def write_results(
    records: Iterable[Record],
    source: Source,
    folder: Path,
    save: Sequence[str],
    depth: int,
    aspect: str = "9:16",
    counted: CountingOptions | None = None,
    command: Command | None = None,
) -> dict[str, Any]:
    """Write the `OUTPUTS` named in `save` into `folder`, each on a thread that is at most `depth` frames behind.

    The report offers `command` for editing. Returns the totals of what was `counted`, for the manifest's `found`.
    """
    with ExitStack() as stack:
        counting = stack.enter_context(closing(Counting(folder, source, save, counted or CountingOptions())))
        writers: list[Writer] = [] if {*COUNTED, "report"}.isdisjoint(save) else [counting]
        others = _writers([kind for kind in save if kind not in COUNTED], folder, source, aspect, counting, command)
        writers += [stack.enter_context(closing(writer)) for writer in others]
        lanes = [(stack.enter_context(Lane(depth)), writer) for writer in writers]
        for record in records:
            for lane, writer in lanes:
                lane.put(writer.write, record)
        for lane, writer in lanes:
            lane.drain()
            writer.finish()
    return counting.found()


def _writers(
    save: Iterable[str], folder: Path, source: Source, aspect: str, counting: Counting, command: Command | None
) -> Iterator[Writer]:
    timing = None
    for kind in save:
        path = folder / OUTPUTS[kind]
        if kind in _PICTURES:
            yield Pictures(path, _PICTURES[kind])
        elif kind in _TABLES:
            yield _TABLES[kind](path)
        elif kind == "coco":
            yield CocoWriter(path, source)
        else:
            from torchsal.results.report import RunReport  # Only the videos need PyAV.
            from torchsal.results.timing import read_timing

            timing = timing or read_timing(source)
            if kind == "report":
                yield RunReport(path, source, timing, counting, command)
            else:
                yield _video_writer(kind, path, source, timing, aspect)


def _video_writer(kind: str, path: Path, source: Source, timing: "Timing", aspect: str) -> Writer:
    from torchsal.results.encode import H264, PRORES, VP9_ALPHA
    from torchsal.results.reframing import Reframing
    from torchsal.results.videos import ResultVideo

    if kind == "reframe":
        return Reframing(path, source, timing, aspect)
    if kind == "overlay":
        return ResultVideo(path, source, timing, H264, overlay)
    return ResultVideo(path, source, timing, PRORES if kind == "prores" else VP9_ALPHA, cutout)
