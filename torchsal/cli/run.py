"""Takes one clip through a model and into a result folder."""

import math
import warnings
from collections import deque
from collections.abc import Collection, Generator, Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from rich.progress import Progress
from torch import nn

from torchsal.cli.command import repeating_command
from torchsal.cli.options.hints import fitted
from torchsal.cli.options.settings import Settings, choose_device
from torchsal.cli.terminal import printable
from torchsal.hints.hint import Hint, MissWarning, unignored
from torchsal.io import DamageWarning, FileError, Source, Stamp
from torchsal.io.damage import describe_damage
from torchsal.io.reader import FrameReader, lag_in_frames
from torchsal.result import Batch
from torchsal.results.folder import result_folder
from torchsal.results.manifest import MANIFEST, identify
from torchsal.results.record import FrameRecord
from torchsal.results.tables.counts import CountingOptions, RunCounter
from torchsal.results.writers import COUNTED, WITH_FRAMES, WITH_IDS, OutputOptions, Outputs, output_names
from torchsal.streaming import stream_batches
from torchsal.streaming.pipeline import StreamOptions

Analysed = tuple[Batch, list[Stamp]]
"""A batch of results, with its frames' stamps."""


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
        self.counting: RunCounter | None = None

    def stream_options(self) -> StreamOptions:
        settings, rate = self.settings, self.source.rate
        return StreamOptions(
            self.objects,
            self.hints,
            None if settings.lag is None else lag_in_frames(settings.lag, rate),
            settings.min_size,
            math.ceil(round(settings.min_seconds * rate, 6)),
            waits_for_min_frames=True,
        )

    def analysed(self) -> Generator[Analysed, None, None]:
        stamps: deque[Stamp] = deque()
        settings, options = self.settings, self.stream_options()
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

    def feed(self, outputs: Outputs, batches: Iterable[Analysed], bars: Progress) -> None:
        """Hand all `batches` to the `outputs`, and finish those."""
        source, self.counting = self.source, outputs.counting
        task = bars.add_task(f"Writing {printable(source.path.name)}", total=None if source.live else source.count)
        try:
            for batch, stamps in batches:
                self.tally(outputs.add(batch, stamps))
                bars.advance(task, len(stamps))
                del batch
            outputs.finish()
        finally:
            bars.remove_task(task)

    def tally(self, records: list[FrameRecord]) -> None:
        self.frames += len(records)
        self.ids |= {one.id for record in records for one in record.objects}
        self.active_seconds += sum([float(record.stamp.duration) for record in records if record.box])

    def write(self, place: Path, bars: Progress) -> None:
        """Write the outputs in `place`."""
        with closing(Outputs(self.source, place, self.options)) as outputs, closing(self.analysed()) as batches:
            self.feed(outputs, batches, bars)

    def found(self) -> dict[str, Any]:
        """Return the manifest's `found`."""
        objects = len(self.ids) if self.objects else None
        found: dict[str, Any] = {"objects": objects, "active_seconds": round(self.active_seconds, 3)}
        missed = {"missed": self.source.missed()._asdict()} if any(self.source.missed()) else {}
        return found | (self.counting.found() if self.counting else {}) | missed

    def counts(self) -> bool:
        return not COUNTED.isdisjoint(self.settings.save)


def listed_damage(source: Source) -> list[dict[str, Any]]:
    """Return the manifest's `damage`."""
    return [
        {"kind": kind, "start": round(float(start), 6), "end": round(float(end), 6)}
        for kind, start, end in source.damage_so_far()
    ]


@contextmanager
def _missed_hints() -> Iterator[set[Hint]]:
    """Yield the hints that hit nothing while the block runs. Their warnings are shown as usual."""
    missed: set[Hint] = set()
    with warnings.catch_warnings(action="always", category=MissWarning):
        usual = warnings.showwarning

        def show(message: Warning | str, *rest: Any) -> None:
            missed.update([message.hint] if isinstance(message, MissWarning) and message.hint else ())
            usual(message, *rest)

        warnings.showwarning = show  # type: ignore[assignment]
        yield missed


def _refuse_idle_hints(run: ClipRun, missed: set[Hint], folder: Path) -> None:
    """Raise if the run's hints all select nothing, and its results would replace others."""
    placed = [hint for hint in run.hints if hint.frame is not None]
    is_idle = missed.issuperset(placed) or (any(hint.keeps for hint in placed) and not run.active_seconds)
    if placed and is_idle and (folder / MANIFEST).exists():
        raise FileError(f"{folder}: none of the hints selects anything, so the results there were left as they were")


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
        with _missed_hints() as missed:
            run.write(stage, bars)
        _refuse_idle_hints(run, missed, folder)
        notes.update(found=run.found(), damage=listed_damage(source))
    caveat = "; the counts may be too low" if run.counts() and source.missed().lost_spans else ""
    return describe_damage(source.path, source.damage) + caveat if source.damage else ""
