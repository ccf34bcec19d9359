"""Takes one clip through a model and into a result folder."""

import warnings
from collections import deque
from collections.abc import Collection, Generator
from contextlib import closing
from pathlib import Path
from typing import Any

from rich.progress import Progress
from torch import nn

from torchsal.cli.command import repeating_command
from torchsal.cli.engine import Worker
from torchsal.cli.hints import fitted
from torchsal.cli.settings import choose_device
from torchsal.cli.terminal import printable
from torchsal.hints.hint import Hint, unignored
from torchsal.io import DamageWarning, FileError, Source, Stamp
from torchsal.io.damage import describe_damage
from torchsal.io.reader import FrameReader
from torchsal.result import Batch
from torchsal.results.counts import CountingOptions
from torchsal.results.manifest import identify
from torchsal.results.output import result_folder
from torchsal.results.record import Record
from torchsal.results.writers import WITH_IDS, OutputOptions, Outputs, output_names


def _analysed(
    worker: Worker, model: nn.Module, source: Source, hints: list[Hint], objects: bool
) -> Generator[tuple[Batch, list[Stamp]], None, None]:
    """Yield each batch of results, with its frames' stamps."""
    stamps: deque[Stamp] = deque()
    with (
        closing(FrameReader(source, stamps.extend)) as frames,
        closing(worker.engine.stream(model, frames, None, objects=objects, hints=hints)) as batches,
    ):
        try:
            for batch in batches:
                yield batch, [stamps.popleft() for _ in batch.anchors]
                del batch  # Or it would last through the next window's analysis.
        except FileError:
            raise
        except ValueError as error:
            raise FileError(f"{source.path}: {error}") from error


class _Tally:
    """How many objects were found, and for how many seconds anything was there."""

    def __init__(self) -> None:
        self.ids: set[int] = set()
        self.seconds = 0.0

    def add(self, records: list[Record]) -> None:
        self.ids |= {one.id for record in records for one in record.objects}
        self.seconds += sum([float(record.stamp.duration) for record in records if record.box])


def write_clip(
    source: Source, stage: Path, folder: Path, worker: Worker, bars: Progress, counting: bool = False
) -> dict[str, Any]:
    """Write a clip's results in `stage`, on their way to `folder`. Return the manifest's `found`."""
    settings = worker.settings
    hints, model, device = fitted(settings.hints, source), worker.load(), choose_device(settings.device)
    objects, tally = counting or not WITH_IDS.isdisjoint(settings.save), _Tally()
    options = OutputOptions(
        settings.save,
        device,
        settings.aspect,
        CountingOptions(settings.lines, settings.zones, settings.gap, settings.pad),
        repeating_command(settings, source, folder),
        unignored(hints, source.size, device),
        settings.chunk_size,
    )
    task = bars.add_task(f"Writing {printable(source.path.name)}", total=source.count)
    try:
        with (
            closing(Outputs(source, stage, options)) as outputs,
            closing(_analysed(worker, model, source, hints, objects)) as batches,
        ):
            for batch, stamps in batches:
                tally.add(outputs.add(batch, stamps))
                bars.advance(task, len(stamps))
                del batch
            totals = outputs.finish()
    finally:
        bars.remove_task(task)
    return {"objects": len(tally.ids) if objects else None, "active_seconds": round(tally.seconds, 3)} | totals


def run_clip(
    source: Source,
    folder: Path,
    worker: Worker,
    bars: Progress,
    *,
    overwrite: bool,
    counting: bool = False,
    beside: Collection[str] = (),
) -> str:
    """Write a clip's results to `folder`, and return a line on any damage. With `counting`, objects are always counted.

    The model is loaded only once the folder is known to be usable. See `result_folder` for `overwrite` and `beside`.
    """
    settings = worker.settings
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
        notes["found"] = write_clip(source, stage, folder, worker, bars, counting)
        notes["damage"] = [
            {"kind": kind, "start": round(float(start), 6), "end": round(float(end), 6)}
            for kind, start, end in source.damage
        ]
    return describe_damage(source.path, source.damage) if source.damage else ""
