"""Writes a stream of results as the outputs that a user asked for."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from torchsal.io.frames import Stamp
from torchsal.io.source import Source
from torchsal.io.threads import BoundedThreadPool, split_evenly, usable_cores
from torchsal.result import Batch
from torchsal.results.parts import PartWriter
from torchsal.results.png_files import PngWriter
from torchsal.results.record import FrameRecord, Writer
from torchsal.results.recording import Recording
from torchsal.results.rendering import Renderer
from torchsal.results.report.command import Command
from torchsal.results.tables.coco import CocoWriter
from torchsal.results.tables.counts import WITH_MOTION, CountingOptions, RunCounter
from torchsal.results.tables.rows import BoxTable, MotTable, PresenceTable, TrackTable
from torchsal.results.videos.yuv_planes import PlaneLayout
from torchsal.runtime.chunks import set_chunk_size

if TYPE_CHECKING:
    from torchsal.results.videos.timing import Timing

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
"""The outputs that are made of `RunCounter`'s events."""

WITH_IDS = {"objects", "overlay", "report", "tracks", "events", "mot", "coco", "reframe", *COUNTED}
"""The outputs that need each object's id."""

WITH_FRAMES = {"overlay", "report", "clips"}
"""The outputs that show the frames in which nothing happens."""

IN_PARTS = {"overlay", "cutout", "prores", "report", "coco"}
"""The outputs that a live run writes in parts."""

ENCODED = {"overlay", "cutout", "prores", "report", "clips"}
"""The outputs that can encode the `Renderer`'s planes as a video."""

PICTURE_FOR = dict(maps="maps", masks="masks", rgba="rgba", report="frame", objects="ids", coco="ids", reframe="ids")
"""The picture that each output takes from the `Renderer`, beside an encoder's planes."""

TABLES = {"boxes": BoxTable, "tracks": TrackTable, "events": PresenceTable, "mot": MotTable}
"""The writer of each output that is one plain table."""


class OutputOptions(NamedTuple):
    """What the outputs depend on, beside the results.

    Attributes:
        save: the names of those to write, from `OUTPUTS`.
        device: where the results are.
        aspect: the shape of the reframed video.
        reframed_size: the height and width of the reframed video, if it is scaled.
        command: what the report offers for editing.
        kept: `(H, W)` bool, the pixels that a cutout may show, if not all.
        chunk_size: how many frames are drawn at once, or None to choose by the device.
    """

    save: Sequence[str]
    device: torch.device
    aspect: str = "9:16"
    reframed_size: tuple[int, int] | None = None
    counting: CountingOptions = CountingOptions()
    command: Command | None = None
    kept: Tensor | None = None
    chunk_size: int | None = None


def output_names(save: Sequence[str]) -> list[str]:
    """Return the files and folders that these outputs make."""
    return [*(name for kind in save for name in COMPANIONS.get(kind, ())), *(OUTPUTS[kind] for kind in save)]


def _write_all(writer: Writer, records: Sequence[FrameRecord]) -> None:
    for record in records:
        writer.write(record)


class _ReportWithCounter(Writer):
    """Keeps a `report` in step with the `counter` whose events it shows, by running both on one thread."""

    def __init__(self, report: Writer, counter: RunCounter) -> None:
        self.report, self.counter = report, counter

    def write(self, record: FrameRecord) -> None:
        self.report.write(record)  # A new page must begin before it is told of events.
        self.counter.write(record)

    def finish(self) -> None:
        self.counter.finish()
        self.report.finish()

    def close(self) -> None:
        self.report.close()


class Outputs:
    """Writes a stream's batches into `folder`. Call `add` for each, then `finish`, and `close` in any case.

    The device makes the pictures. Each table and video then has a thread, and PNGs have one for each core.
    A live source needs the `recording` that keeps that folder. Videos and pages are imported only when they are asked
    for, since nothing else needs PyAV.
    """

    QUEUE_DEPTH = 2  # The batches by which a thread may fall behind.

    def __init__(
        self, source: Source, folder: Path, options: OutputOptions, recording: Recording | None = None
    ) -> None:
        self.source, self.folder, self.options, self.recording, save = source, folder, options, recording, options.save
        # A file's clips are cut from a second reading, at the counter's spans. Live clips have a writer of their own.
        counted = [kind for kind in save if kind in COUNTED | {"report"} and not (recording and kind == "clips")]
        others = [kind for kind in save if kind not in counted or kind == "report"]
        with ExitStack() as stack:
            scratch = recording.scratch if recording else None
            self.counter = stack.enter_context(closing(RunCounter(folder, source, counted, options.counting, scratch)))
            self.cut_clips = None
            if "clips" in counted:  # A missing PyAV is reported now, and not after the analysis.
                from torchsal.results.videos.clips import cut_clips

                self.cut_clips = partial(cut_clips, folder / "clips", source, pad=options.counting.pad)
            writers: list[Writer] = [self.counter] if counted and "report" not in counted else []
            writers += [stack.enter_context(closing(self.make_writer(kind))) for kind in others]
            threads = [usable_cores() if isinstance(writer, PngWriter) else 1 for writer in writers]
            workers = [stack.enter_context(BoundedThreadPool(self.QUEUE_DEPTH * count, count)) for count in threads]
            self.writers = list(zip(workers, writers, strict=True))
            pictures = sorted({PICTURE_FOR[kind] for kind in save if kind in PICTURE_FOR})
            layouts = {kind: self.layout(kind) for kind in others if kind in ENCODED}
            self.renderer = Renderer(source, pictures, layouts, not WITH_MOTION.isdisjoint(save), options.kept)
            set_chunk_size(self.renderer, options.chunk_size)
            self.close = stack.pop_all().close

    @cached_property
    def timing(self) -> "Timing":
        from torchsal.results.videos.timing import read_timing

        return read_timing(self.source)

    def layout(self, kind: str) -> PlaneLayout:
        """Return what the encoder of an output takes."""
        from torchsal.results.report.pictures import preview_layout
        from torchsal.results.videos.encoder import ENCODINGS, plane_layout

        size, timing = self.source.size, self.timing
        return preview_layout(size, timing) if kind == "report" else plane_layout(size, timing, ENCODINGS[kind])

    def make_writer(self, kind: str) -> Writer:
        path, source, options = self.folder / OUTPUTS[kind], self.source, self.options
        if kind in ("maps", "masks", "objects", "rgba"):
            return PngWriter(path, PICTURE_FOR[kind])
        if kind in TABLES:
            return TABLES[kind](path, source.live)
        if kind == "reframe":
            from torchsal.results.videos.reframing import ReframeWriter

            return ReframeWriter(path, source, self.timing, options.aspect, options.reframed_size, options.device)
        if not self.recording:
            writer = self.make_file_writer(kind, path)
        elif kind in IN_PARTS:
            in_place = kind not in ("report", "coco")
            writer = PartWriter(self.recording, path.name, partial(self.make_file_writer, kind), in_place)
        else:
            from torchsal.results.videos.clips import LiveClipWriter

            writer = LiveClipWriter(self.recording, source, self.timing, options.counting.gap, options.counting.pad)
        return _ReportWithCounter(writer, self.counter) if kind == "report" else writer

    def make_file_writer(self, kind: str, path: Path, first: Stamp | None = None) -> Writer:
        """Return the writer of one of `IN_PARTS`: of it all, or of the part that has this `first` frame."""
        if kind == "coco":
            return CocoWriter(path, self.source)
        from torchsal.results.report.run_report import ReportWriter
        from torchsal.results.videos.encoder import ENCODINGS, VideoWriter

        timing = self.timing._replace(is_part=True) if first and first.time else self.timing
        if kind != "report":
            return VideoWriter(path, self.source.size, timing, ENCODINGS[kind], self.source, kind)
        pages = [name for name in list(self.recording.files) if name.endswith(".html")] if self.recording else []
        return ReportWriter(path, self.source, timing, self.counter, self.options.command, pages)

    def add(self, batch: Batch, stamps: Sequence[Stamp]) -> list[FrameRecord]:
        """Hand a batch to the writers, and return its records."""
        records = self.renderer(batch, stamps)
        for worker, writer in self.writers:
            for share in split_evenly(len(records), worker.threads):
                worker.put(_write_all, writer, records[share])
        return records

    def drain(self) -> None:
        """Wait until all that was added is written, and raise what went wrong."""
        for worker, _ in self.writers:
            worker.drain()

    def finish(self) -> None:
        """Complete the files."""
        for worker, writer in self.writers:
            worker.drain()
            writer.finish()
        if self.cut_clips:
            self.cut_clips(self.counter.clip_spans)
