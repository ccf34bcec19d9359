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
from torchsal.cli.signals import HANG_UP, handle_signals
from torchsal.cli.terminal import print_message
from torchsal.cli.warm_up import capture_graphs
from torchsal.io.damage import describe_damage
from torchsal.io.live.addresses import address_scheme
from torchsal.io.live.source import DEFAULT_LAG, LiveSource
from torchsal.io.part import Part
from torchsal.io.read import frame_rate
from torchsal.results.appending import EarlierRun
from torchsal.results.folder import ResultFolder
from torchsal.results.manifest import MANIFEST, listed_files, read_manifest
from torchsal.results.writers import output_names

SAME_SIGNAL_SECONDS = 1.0  # Signals within these seconds count as one: a shell or `timeout` may pass one on twice.
STDIN = 0  # The standard input's file descriptor.


def _check_settings(settings: Settings) -> None:
    if "reframe" in settings.save:
        raise ValueError("--save reframe plans over a whole clip, so it needs a file and not a live source")
    if any(hint.frame is not None for hint in settings.hints):
        raise ValueError("a live source has no frame to name beforehand; of the hints, only --ignore works with it")


def _source_files(address: str, folder: Path) -> list[Path]:
    """Return the files that a live source reads: its path, or for `-` any result in `folder` that is the input."""
    if address != "-":
        return [] if address_scheme(address) else [Path(address)]
    stdin, paths = os.fstat(STDIN), []
    for path in listed_files(folder):
        with suppress(OSError):
            paths += [path] if os.path.samestat(stdin, path.stat()) else []
    return paths


def _make_stop_handler(source: LiveSource) -> Callable[[int], None]:
    """Return a signal handler that ends the source, so that the run finishes as at a file's end.

    A second signal interrupts the run, unless it is a hang-up: a terminal that closes sends several.
    """
    times: list[float] = []

    def stop(number: int) -> None:
        source.stop()
        times.append(time.monotonic())
        if number != HANG_UP and times[-1] - times[0] > SAME_SIGNAL_SECONDS:
            raise SystemExit(128 + number)

    return stop


def run_live(address: str, folder: Path, settings: Settings, bars: Progress, *, overwrite: bool, append: bool) -> None:
    """Write the results of the source at `address` to `folder` as they come. Whatever happens, they stay there."""
    _check_settings(settings)
    lag = settings.lag or DEFAULT_LAG
    settings, inputs = settings._replace(lag=lag), [*settings.input_files(), *_source_files(address, folder)]
    may_hold_results = overwrite or (append and (folder / MANIFEST).exists())
    with ResultFolder(folder, output_names(settings.save), may_hold_results, inputs).lock() as scratch:
        manifest = read_manifest(folder) if append else None
        earlier = EarlierRun(folder, manifest, settings.to_manifest()) if manifest else None
        model = settings.load_model()  # Before the source opens, or frames would queue up meanwhile.
        part, resumption = Part(settings.start, settings.end), earlier.resumption if earlier else None
        open_source = partial(LiveSource, address, frame_rate(settings.fps), part, lag, print_message, True, resumption)
        source = open_source()
        if settings.graphs and choose_device(settings.device).type == "cuda":
            source = _capture_graphs(LiveRun(source, settings, model, folder, earlier), open_source)
        with closing(source), handle_signals(_make_stop_handler(source), signal.SIGINT):
            run = LiveRun(source, settings, model, folder, earlier)
            run.record(scratch, bars)
    if source.damage:
        print_message(f"warning: {describe_damage(source.path, source.damage)}")
    skipped = f", and skipped {source.skipped} to stay within the lag" if source.skipped else ""
    print_message(f"Analysed {run.frame_count} frames{skipped}")
    if (sentence := source.missed().caveat()) and run.saves_counts():
        print_message(f"warning: {sentence}")
    if source.failure:
        raise source.failure


def _capture_graphs(run: LiveRun, open_source: Callable[[], LiveSource]) -> LiveSource:
    """Capture the graphs for a run's frame size, and return the source to read.

    A camera is closed meanwhile, or its frames would queue up. A pipe or a download stays open: it may not come again.
    """
    if not run.source.may_be_recording:
        run.source.close()
    capture_graphs(run.model, run.source.size, run.stream_options)
    return run.source if run.source.may_be_recording else open_source()
