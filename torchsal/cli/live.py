"""Checks a live run, opens its source and its folder, and ends it on a signal."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from rich.progress import Progress

from torchsal.cli.live_run import LiveRun
from torchsal.cli.options.settings import Settings, choose_device
from torchsal.cli.signals import HANG_UP, ending_by
from torchsal.cli.terminal import say
from torchsal.cli.warm_up import rehearse
from torchsal.io.damage import describe_damage
from torchsal.io.live.addresses import scheme_of
from torchsal.io.live.source import LAG, LiveSource
from torchsal.io.read import frame_rate
from torchsal.io.source import Part
from torchsal.results.appending import EarlierRun
from torchsal.results.folder import claimed_folder
from torchsal.results.manifest import MANIFEST, listed_files, read_manifest
from torchsal.results.writers import output_names

SAME_SIGNAL_SECONDS = 1.0  # A shell or `timeout` may pass one signal on twice.
STDIN = 0


def _check(settings: Settings) -> None:
    if "reframe" in settings.save:
        raise ValueError("--save reframe plans over a whole clip, so it needs a file and not a live source")
    if any(hint.frame is not None for hint in settings.hints):
        raise ValueError("a live source has no frame to name beforehand; of the hints, only --ignore works with it")


def _files_read(typed: str, folder: Path) -> list[Path]:
    """Return the path that was `typed`, or for `-` any result in `folder` that the shell has opened as the input."""
    if typed != "-":
        return [] if scheme_of(typed) else [Path(typed)]
    opened, found = os.fstat(STDIN), []
    for path in listed_files(folder):
        with suppress(OSError):
            found += [path] if os.path.samestat(opened, path.stat()) else []
    return found


def _stopping(source: LiveSource) -> Callable[[int], None]:
    """Return a handler that ends the source, so that the run finishes as at a file's end. A second signal interrupts.

    A hang-up never does, since a terminal that closes sends several.
    """
    times: list[float] = []

    def stop(number: int) -> None:
        source.stop()
        times.append(time.monotonic())
        if number != HANG_UP and times[-1] - times[0] > SAME_SIGNAL_SECONDS:
            raise SystemExit(128 + number)

    return stop


def run_live(typed: str, folder: Path, settings: Settings, bars: Progress, *, overwrite: bool, append: bool) -> None:
    """Write the results of the source that was `typed` to `folder` as they come. Whatever happens, they stay there."""
    _check(settings)
    lag = settings.lag or LAG
    settings, inputs = settings._replace(lag=lag), [*settings.files(), *_files_read(typed, folder)]
    may_hold_results = overwrite or (append and (folder / MANIFEST).exists())
    with claimed_folder(folder, output_names(settings.save), may_hold_results, inputs) as scratch:
        manifest = read_manifest(folder) if append else None
        earlier = EarlierRun(folder, manifest, settings.recorded()) if manifest else None
        model = settings.load_model()  # Before the source opens, or frames would queue up meanwhile.
        part, resumption = Part(settings.start, settings.end), earlier.resumption if earlier else None
        open_source = partial(LiveSource, typed, frame_rate(settings.fps), part, lag, say, True, resumption)
        source = open_source()
        if settings.graphs and choose_device(settings.device).type == "cuda":
            source = _rehearsed(LiveRun(source, settings, model, folder, earlier), open_source)
        with closing(source), ending_by(_stopping(source), signal.SIGINT):
            run = LiveRun(source, settings, model, folder, earlier)
            run.record(scratch, bars)
    if source.damage:
        say(f"warning: {describe_damage(source.path, source.damage)}")
    behind = f", and skipped {source.skipped} to stay within the lag" if source.skipped else ""
    say(f"Analysed {run.frames} frames{behind}")
    if (sentence := source.missed().sentence()) and run.counts():
        say(f"warning: {sentence}")
    if source.failure:
        raise source.failure


def _rehearsed(run: LiveRun, open_source: Callable[[], LiveSource]) -> LiveSource:
    """Capture the graphs for a run's frame size, and return the source to read.

    A camera was opened only to learn that size. A pipe or a download may not come again, so it waits.
    """
    if not run.source.may_be_recording:
        run.source.close()
    rehearse(run.model, run.source.size, run.stream_options())
    return run.source if run.source.may_be_recording else open_source()
