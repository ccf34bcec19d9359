"""Takes one clip through a model and into a result folder."""

import warnings
from collections import deque
from collections.abc import Collection, Generator, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import torch
from rich.progress import Progress
from torch import Tensor

from torchsal.cli.command import repeating_command
from torchsal.cli.engine import Worker
from torchsal.cli.feeding import clean, steadied
from torchsal.cli.hints import fitted
from torchsal.cli.terminal import printable
from torchsal.counting.motion import MotionMeter
from torchsal.editing.matting import Matting
from torchsal.hints.hint import Hint, unignored
from torchsal.io import DamageWarning, FileError, Source, Stamp
from torchsal.io.damage import describe_damage
from torchsal.io.threads import prefetch
from torchsal.result import Batch
from torchsal.results.counts import WITH_MOTION, CountingOptions
from torchsal.results.manifest import identify
from torchsal.results.output import result_folder
from torchsal.results.record import Record, records_of
from torchsal.results.writers import WITH_ALPHA, WITH_IDS, output_names, write_results
from torchsal.streaming.scout import Scout

# Larger frames are decoded a second time for the output, so that the look-ahead need not hold them. So are
# those that wait for a later hint.
HELD_PIXELS = 1280 * 720
# The model takes and gives frames in bursts. Queues of this many pixels keep the other threads busy in between.
QUEUED_PIXELS = 24_000_000


def queue_depth(source: Source) -> int:
    """Return how many frames may wait between two threads."""
    return min(64, max(2, QUEUED_PIXELS // (source.size[0] * source.size[1])))


def _cutouts(batch: Batch, hints: list[Hint]) -> Tensor:
    """Return a batch's `(n, 4, H, W)` colours and alpha, as bytes on the model's device."""
    if batch.blank:
        return batch.frames.new_zeros([]).expand(len(batch.frames), 4, *batch.frames.shape[2:])
    colours, alpha = Matting()(batch.frames, batch.result.mask)
    if (kept := unignored(hints, alpha.shape[1:], alpha.device)) is not None:
        alpha = alpha * kept
    return torch.cat([colours, alpha[:, None]], 1).mul_(255).round_().to(torch.uint8)


def records(worker: Worker, source: Source, objects: bool, bars: Progress) -> Generator[Record, None, None]:
    """Yield the model's result for each frame, with ids if `objects`, while another thread decodes."""
    hints, model = fitted(worker.settings.hints, source), worker.load()
    soft = not WITH_ALPHA.isdisjoint(worker.settings.save)
    meter = None if WITH_MOTION.isdisjoint(worker.settings.save) else MotionMeter(float(source.rate))
    stamps: deque[Stamp] = deque()

    def noted(frames: Iterator[tuple[Stamp, Tensor]]) -> Iterator[Tensor]:
        for stamp, image in frames:
            stamps.append(stamp)
            bars.advance(reading)
            yield image

    with ExitStack() as stack:

        def decoded(every: int = 1) -> Iterator[tuple[Stamp, Tensor]]:
            frames = stack.enter_context(closing(source.frames(every)))
            return stack.enter_context(closing(prefetch(frames, queue_depth(source))))

        name = printable(source.path.name)
        reading, writing = (bars.add_task(f"{verb} {name}", total=source.count) for verb in ("Reading", "Writing"))
        for task in (reading, writing):
            stack.callback(bars.remove_task, task)
        replays = source.size[0] * source.size[1] > HELD_PIXELS or any(hint.frame for hint in hints)
        replay = (image for _, image in steadied(source, decoded(), set())) if replays else None
        seams: set[int] = set()
        options = {"scout": clean(source, decoded(Scout.STRIDE)), "seams": seams, "objects": objects, "hints": hints}
        try:
            for batch in worker.engine.stream(model, noted(steadied(source, decoded(), seams)), replay, **options):
                places = [(source.number(stamp), stamp) for stamp in (stamps.popleft() for _ in batch.passed)]
                motion = meter(batch) if meter else None
                yield from records_of(batch, places, _cutouts(batch, hints) if soft else None, motion)
                bars.advance(writing, len(places))
                del batch  # Or it would last through the next window's analysis.
        except FileError:
            raise
        except ValueError as error:
            raise FileError(f"{source.path}: {error}") from error


def _tallied(results: Iterator[Record], found: dict[str, Any]) -> Iterator[Record]:
    """Pass on `results`, and then fill in the manifest's `found`."""
    ids, seconds, has_ids = set[int](), 0.0, False
    for record in results:
        ids.update(one.id for one in record.objects)
        seconds, has_ids = seconds + float(record.stamp.duration) * bool(record.box), record.ids is not None
        yield record
    found.update(objects=len(ids) if has_ids else None, active_seconds=round(seconds, 3))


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
    notes: dict[str, Any] = {"found": {}}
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
        closing(records(worker, source, counting or not WITH_IDS.isdisjoint(settings.save), bars)) as results,
    ):
        counted = CountingOptions(settings.lines, settings.zones, settings.gap, settings.pad)
        tallied, command = _tallied(results, notes["found"]), repeating_command(settings, source, folder)
        totals = write_results(
            tallied, source, stage, settings.save, queue_depth(source), settings.aspect, counted, command
        )
        notes["found"].update(totals)
        notes["damage"] = [
            {"kind": kind, "start": round(float(start), 6), "end": round(float(end), 6)}
            for kind, start, end in source.damage
        ]
    return describe_damage(source.path, source.damage) if source.damage else ""
