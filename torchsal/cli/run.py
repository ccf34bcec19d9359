"""Takes one clip through a model and into a result folder."""

import math
import warnings
from collections import deque
from collections.abc import Collection, Generator, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

from rich.progress import Progress
from torch import nn

from torchsal.cli.command import repeating_command
from torchsal.cli.hints import fitted
from torchsal.cli.settings import Settings, choose_device
from torchsal.cli.terminal import printable
from torchsal.hints.hint import unignored
from torchsal.io import DamageWarning, FileError, Source, Stamp
from torchsal.io.damage import describe_damage
from torchsal.io.reader import FrameReader, lag_in_frames
from torchsal.result import Batch
from torchsal.results.counts import CountingOptions
from torchsal.results.manifest import identify
from torchsal.results.output import result_folder
from torchsal.results.record import Record
from torchsal.results.writers import WITH_FRAMES, WITH_IDS, OutputOptions, Outputs, output_names
from torchsal.streaming import stream_batches
from torchsal.streaming.pipeline import StreamOptions


class ClipRun:
    """One source on its way through a loaded `model`, to results that will lie in `folder`.

    With `counting`, objects are counted even if no output needs them.

    Attributes:
        frames: how many have been handed to the writers.
    """

    def __init__(
        self, source: Source, settings: Settings, model: nn.Module, folder: Path, counting: bool = False
    ) -> None:
        self.source, self.settings, self.model = source, settings, model
        self.hints, device = fitted(settings.hints, source), choose_device(settings.device)
        self.objects = counting or not WITH_IDS.isdisjoint(settings.save)
        self.options = OutputOptions(
            settings.save,
            device,
            settings.aspect,
            settings.size and (settings.size[1], settings.size[0]),
            CountingOptions(settings.lines, settings.zones, settings.gap, settings.pad),
            repeating_command(settings, source, folder),
            unignored(self.hints, source.size, device),
            settings.chunk_size,
        )
        self.frames, self.active_seconds = 0, 0.0
        self.ids: set[int] = set()
        self.totals: dict[str, Any] = {}

    def analysed(self) -> Generator[tuple[Batch, list[Stamp]], None, None]:
        """Yield each batch of results, with its frames' stamps."""
        stamps: deque[Stamp] = deque()
        settings, rate = self.settings, self.source.rate
        options = StreamOptions(
            self.objects,
            self.hints,
            None if settings.lag is None else lag_in_frames(settings.lag, rate),
            settings.min_size,
            math.ceil(round(settings.min_seconds * rate, 6)),
            waits_for_min_frames=True,
        )
        with (
            closing(FrameReader(self.source, stamps.extend, not WITH_FRAMES.isdisjoint(settings.save))) as frames,
            closing(stream_batches(self.model, frames, **options._asdict())) as batches,
        ):
            try:
                for batch in batches:
                    yield batch, [stamps.popleft() for _ in batch.anchors]
                    del batch  # Or it would last through the next window's analysis.
            except FileError:
                raise
            except ValueError as error:
                raise FileError(f"{self.source.path}: {error}") from error

    def written(self, place: Path, bars: Progress) -> Iterator[None]:
        """Write the outputs in `place`, and yield after each batch."""
        source = self.source
        task = bars.add_task(f"Writing {printable(source.path.name)}", total=None if source.live else source.count)
        try:
            with closing(Outputs(source, place, self.options)) as outputs, closing(self.analysed()) as batches:
                for batch, stamps in batches:
                    self.tally(outputs.add(batch, stamps))
                    bars.advance(task, len(stamps))
                    del batch
                    yield
                self.totals = outputs.finish()
        finally:
            bars.remove_task(task)

    def tally(self, records: list[Record]) -> None:
        self.frames += len(records)
        self.ids |= {one.id for record in records for one in record.objects}
        self.active_seconds += sum([float(record.stamp.duration) for record in records if record.box])

    def write(self, place: Path, bars: Progress) -> None:
        deque(self.written(place, bars), 0)

    def found(self) -> dict[str, Any]:
        """Return the manifest's `found`."""
        objects = len(self.ids) if self.objects else None
        return {"objects": objects, "active_seconds": round(self.active_seconds, 3)} | self.totals


def listed_damage(source: Source) -> list[dict[str, Any]]:
    """Return the manifest's `damage`."""
    return [
        {"kind": kind, "start": round(float(start), 6), "end": round(float(end), 6)}
        for kind, start, end in list(source.damage)
    ]


def run_clip(
    source: Source,
    folder: Path,
    settings: Settings,
    bars: Progress,
    *,
    overwrite: bool,
    model: nn.Module | None = None,
    counting: bool = False,
    beside: Collection[str] = (),
) -> str:
    """Write a clip's results to `folder`, and return a line on any damage.

    Without a `model`, one is loaded once the folder is known to be usable. See `ClipRun` for `counting`, and
    `result_folder` for `overwrite` and `beside`.
    """
    notes: dict[str, Any] = {}
    with (
        warnings.catch_warnings(action="ignore", category=DamageWarning),
        result_folder(
            folder,
            output_names(settings.save),
            overwrite=overwrite,
            inputs=[source.path, *source.files, *settings.files()],
            identity=identify(source.path, source.files),
            settings=settings.recorded(),
            notes=notes,
            beside=beside,
        ) as stage,
    ):
        run = ClipRun(source, settings, settings.load_model() if model is None else model, folder, counting)
        run.write(stage, bars)
        notes.update(found=run.found(), damage=listed_damage(source))
    return describe_damage(source.path, source.damage) if source.damage else ""
