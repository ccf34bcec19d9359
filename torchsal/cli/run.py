"""Takes one clip through a model and into a result folder."""

from collections import deque
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

from rich.progress import Progress
from torch import Tensor

from torchsal.cli.engine import Worker
from torchsal.cli.hints import fitted
from torchsal.cli.terminal import printable
from torchsal.io import FileError, Source, Stamp
from torchsal.io.threads import prefetch
from torchsal.results.manifest import identify
from torchsal.results.output import result_folder
from torchsal.results.record import Record
from torchsal.results.writers import OUTPUTS, WITH_IDS, write_results

# Larger frames are decoded a second time for the output, so that the look-ahead need not hold them. So are
# those that wait for a later hint.
HELD_PIXELS = 1280 * 720
# The model takes and gives frames in bursts. Queues of this many pixels keep the other threads busy in between.
QUEUED_PIXELS = 24_000_000


def queue_depth(source: Source) -> int:
    """Return how many frames may wait between two threads."""
    return min(64, max(2, QUEUED_PIXELS // (source.size[0] * source.size[1])))


def records(worker: Worker, source: Source, bars: Progress) -> Generator[Record, None, None]:
    """Yield the model's result for each frame, while another thread decodes."""
    hints, objects = fitted(worker.settings.hints, source), not WITH_IDS.isdisjoint(worker.settings.save)
    model = worker.load()
    stamps: deque[Stamp] = deque()

    def noted(frames: Iterator[tuple[Stamp, Tensor]]) -> Iterator[Tensor]:
        for stamp, image in frames:
            stamps.append(stamp)
            bars.advance(reading)
            yield image

    with ExitStack() as stack:

        def decoded() -> Iterator[tuple[Stamp, Tensor]]:
            frames = stack.enter_context(closing(source.frames()))
            return stack.enter_context(closing(prefetch(frames, queue_depth(source))))

        name = printable(source.path.name)
        reading, writing = (bars.add_task(f"{verb} {name}", total=source.count) for verb in ("Reading", "Writing"))
        for task in (reading, writing):
            stack.callback(bars.remove_task, task)
        replays = source.size[0] * source.size[1] > HELD_PIXELS or any(hint.frame for hint in hints)
        replay, scout = (image for _, image in decoded()) if replays else None, (image for _, image in decoded())
        try:
            results = worker.engine.stream(model, noted(decoded()), replay, scout=scout, objects=objects, hints=hints)
            for number, result in enumerate(results, source.first):
                yield Record.of(number, stamps.popleft(), result)
                bars.advance(writing)
        except FileError:
            raise
        except ValueError as error:
            raise FileError(f"{source.path}: {error}") from error


def run_clip(source: Source, folder: Path, worker: Worker, overwrite: bool, bars: Progress) -> None:
    """Write a clip's results to `folder`. The model is loaded only once the folder is known to be usable."""
    settings = worker.settings
    with (
        result_folder(
            folder,
            [OUTPUTS[kind] for kind in settings.save],
            overwrite=overwrite,
            inputs=[source.path, *source.files],
            identity=identify(source.path, source.files),
            settings=settings.recorded(),
        ) as stage,
        closing(records(worker, source, bars)) as results,
    ):
        write_results(results, source, stage, settings.save, queue_depth(source))
