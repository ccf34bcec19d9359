"""Takes one clip through a model and into a result folder."""

import math
import os
import warnings
from collections import deque
from collections.abc import Collection, Generator, Iterable
from contextlib import closing
from pathlib import Path
from typing import Any

from rich.progress import Progress
from torch import nn

from torchsal.cli.options.addresses import FILE_PREFIX, VARIABLE_PREFIX
from torchsal.cli.options.hints import resolve_hints
from torchsal.cli.options.settings import Settings, choose_device
from torchsal.cli.terminal import intercept_warnings, printable
from torchsal.hints.hint import Hint, MissWarning, unignored_mask
from torchsal.io import DamageWarning, FileError, Source, Stamp
from torchsal.io.damage import describe_damage
from torchsal.io.live.addresses import AddressPath
from torchsal.io.reader import FrameReader, lag_in_frames
from torchsal.result import Batch
from torchsal.results.folder import ResultFolder
from torchsal.results.manifest import MANIFEST, fingerprint
from torchsal.results.record import FrameRecord
from torchsal.results.report.command import Argument, Command
from torchsal.results.tables.counts import CountingOptions, RunCounter
from torchsal.results.writers import COUNTED, WITH_FRAMES, WITH_IDS, OutputOptions, Outputs, output_names
from torchsal.streaming import stream_batches
from torchsal.streaming.pipeline import StreamOptions

PATH_OPTIONS = {"--weights", "--features-from", "--refine-from"}  # The options whose value may be a path.
StampedBatch = tuple[Batch, list[Stamp]]
"""A batch of results, with its frames' stamps."""


def _repeating_command(settings: Settings, source: Source, folder: Path) -> Command:
    """Return the report's command, which writes `folder` again. Its paths start from there, as a report is shared."""

    def relative_path(path: str | Path) -> str:
        return Path(os.path.relpath(path, folder)).as_posix()

    def make_argument(option: str, value: str | None) -> Argument:
        if value and option in PATH_OPTIONS and Path(value).exists():
            return Argument(option, "", relative_path(value))
        # A mask's path follows a hint's `FRAME:`, or is all of the value of `--ignore`.
        for start in (0, value.find(":") + 1) if value else ():
            if value and (mask := Path(value[start:].strip()).expanduser()) in settings.hint_files:
                return Argument(option, value[:start], relative_path(mask))
        return Argument(option, value)

    if settings.address_file:
        clip = Argument("", FILE_PREFIX, relative_path(settings.address_file))
    elif isinstance(source.path, AddressPath):  # What may be shown of an address is too little to open it.
        clip = Argument("", VARIABLE_PREFIX + (settings.address_variable or "ADDRESS"))
    else:
        clip = Argument("", "", relative_path(source.path)) if source.files else Argument("", str(source.path))
    output = f"../{folder.resolve().name}-next" if source.live else "."  # A recording cannot be made again.
    return Command(clip, [make_argument(*option) for option in settings.typed_options], output)


class ClipRun:
    """Streams one source through a loaded `model`, and writes the outputs. They will lie in `folder` in the end.

    With `always_ids`, objects get ids even if no output needs them, so that the manifest can give their number.

    Attributes:
        frame_count: how many frames have been handed to the writers.
        active_seconds: how long the frames that show an object last.
        ids: the ids that those frames have.
    """

    def __init__(
        self, source: Source, settings: Settings, model: nn.Module, folder: Path, always_ids: bool = False
    ) -> None:
        self.source, self.settings, self.model = source, settings, model
        self.hints, device = resolve_hints(settings.hints, source), choose_device(settings.device)
        self.stream_options = StreamOptions(
            always_ids or not WITH_IDS.isdisjoint(settings.save),
            self.hints,
            None if settings.lag is None else lag_in_frames(settings.lag, source.rate),
            settings.min_size,
            math.ceil(round(settings.min_seconds * source.rate, 6)),
            stride=None if settings.rate is None else max(math.ceil(round(source.rate / settings.rate, 6)), 1),
            waits_for_min_frames=True,
        )
        self.output_options = OutputOptions(
            settings.save,
            device,
            settings.aspect,
            settings.size and (settings.size[1], settings.size[0]),
            CountingOptions(settings.lines, settings.zones, settings.gap, settings.pad),
            _repeating_command(settings, source, folder),
            unignored_mask(self.hints, source.size, device),
            settings.chunk_size,
        )
        self.frame_count, self.active_seconds = 0, 0.0
        self.ids: set[int] = set()
        self.counter: RunCounter | None = None

    def write(self, staging: Path, bars: Progress) -> None:
        """Analyse the whole source, and write the outputs in the folder `staging`."""
        with closing(Outputs(self.source, staging, self.output_options)) as outputs, closing(self.analyse()) as batches:
            self.write_batches(outputs, batches, bars)

    def analyse(self) -> Generator[StampedBatch, None, None]:
        """Read the source, and yield the model's results a batch at a time."""
        stamps: deque[Stamp] = deque()
        with (
            closing(FrameReader(self.source, stamps.extend, not WITH_FRAMES.isdisjoint(self.settings.save))) as frames,
            closing(stream_batches(self.model, frames, **self.stream_options._asdict())) as batches,
        ):
            try:
                for batch in batches:
                    yield batch, [stamps.popleft() for _ in batch.anchors]
                    del batch  # Or it would last through the next window's analysis.
            except FileError:
                raise
            except ValueError as error:
                raise FileError(f"{self.source.path}: {error}") from error

    def write_batches(self, outputs: Outputs, batches: Iterable[StampedBatch], bars: Progress) -> None:
        """Hand all `batches` to the `outputs`, and finish those."""
        source, self.counter = self.source, outputs.counter
        task = bars.add_task(f"Writing {printable(source.path.name)}", total=None if source.live else source.count)
        try:
            for batch, stamps in batches:
                self.update_summary(outputs.add(batch, stamps))
                bars.advance(task, len(stamps))
                del batch
            outputs.finish()
        finally:
            bars.remove_task(task)

    def update_summary(self, records: list[FrameRecord]) -> None:
        self.frame_count += len(records)
        self.ids |= {detection.id for record in records for detection in record.objects}
        self.active_seconds += sum([float(record.stamp.duration) for record in records if record.box])

    def summary(self) -> dict[str, Any]:
        """Return the manifest's `found`."""
        objects = len(self.ids) if self.stream_options.objects else None
        summary: dict[str, Any] = {"objects": objects, "active_seconds": round(self.active_seconds, 3)}
        missed = {"missed": self.source.missed()._asdict()} if any(self.source.missed()) else {}
        return summary | (self.counter.summary() if self.counter else {}) | missed

    def damage(self) -> list[dict[str, Any]]:
        """Return the manifest's `damage`."""
        return [
            {"kind": kind, "start": round(float(start), 6), "end": round(float(end), 6)}
            for kind, start, end in self.source.damage_so_far()
        ]

    def saves_counts(self) -> bool:
        return not COUNTED.isdisjoint(self.settings.save)


def _write_unless_hints_miss(run: ClipRun, staging: Path, folder: Path, bars: Progress) -> None:
    """Write a run's outputs. Raise if its hints all select nothing, and `folder` has results that it would replace."""
    missed: set[Hint] = set()

    def note_miss(message: Warning | str) -> bool:
        if isinstance(message, MissWarning) and message.hint:
            missed.add(message.hint)
        return False

    with warnings.catch_warnings(action="always", category=MissWarning), intercept_warnings(note_miss):
        run.write(staging, bars)
    hints = [hint for hint in run.hints if hint.frame is not None]
    all_missed = missed.issuperset(hints) or (any(hint.keeps for hint in hints) and not run.active_seconds)
    if hints and all_missed and (folder / MANIFEST).exists():
        raise FileError(f"{folder}: none of the hints selects anything, so the results there were left as they were")


def run_clip(
    source: Source,
    folder: Path,
    settings: Settings,
    bars: Progress,
    overwrite: bool,
    model: nn.Module | None = None,
    always_ids: bool = False,
    subfolders: Collection[str] = (),
) -> str:
    """Write a clip's results to `folder`, and return a line on any damage.

    Without a `model`, one is loaded once the folder is known to be usable. See `ClipRun` for `always_ids`, and
    `ResultFolder` for `overwrite` and `subfolders`.
    """
    inputs = [source.path, *source.files, *settings.input_files()]
    results = ResultFolder(folder, output_names(settings.save), overwrite, inputs, subfolders)
    identity, manifest_settings = fingerprint(source.path, source.files), settings.to_manifest()
    with warnings.catch_warnings(action="ignore", category=DamageWarning), results.lock() as staging:
        run = ClipRun(source, settings, settings.load_model() if model is None else model, folder, always_ids)
        _write_unless_hints_miss(run, staging, folder, bars)
        results.publish(staging, identity, manifest_settings, found=run.summary(), damage=run.damage())
    caveat = "; the counts may be too low" if run.saves_counts() and source.missed().lost_spans else ""
    return describe_damage(source.path, source.damage) + caveat if source.damage else ""
