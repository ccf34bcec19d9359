"""Takes a live source through a model and into a result folder, until it ends or is stopped."""

import signal
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from rich.progress import Progress

from torchsal.cli.run import ClipRun, listed_damage
from torchsal.cli.settings import Settings
from torchsal.cli.terminal import say
from torchsal.io.damage import describe_damage
from torchsal.io.live import LAG, LiveSource
from torchsal.io.read import frame_rate
from torchsal.io.source import Part
from torchsal.results.manifest import FORMAT, Manifest
from torchsal.results.output import live_folder
from torchsal.results.writers import output_names

MANIFEST_SECONDS = 1.0  # The manifest is brought up to date at most this often.
SAME_SIGNAL_SECONDS = 1.0  # A shell or `timeout` may pass one signal on twice.


def _check(settings: Settings) -> None:
    if "reframe" in settings.save:
        raise ValueError("--save reframe plans over a whole clip, so it needs a file and not a live source")
    if any(hint.frame is not None for hint in settings.hints):
        raise ValueError("a live source has no frame to name beforehand; of the hints, only --ignore works with it")


@contextmanager
def _stopped_by_signals(source: LiveSource) -> Iterator[None]:
    """Let Ctrl-C and SIGTERM end the source, so that the run finishes as at a file's end. A second one interrupts."""
    first: list[float] = []

    def stop(number: int, frame: Any) -> None:
        first.append(time.monotonic())
        source.stop()
        if first[-1] - first[0] > SAME_SIGNAL_SECONDS:
            raise SystemExit(128 + number)

    before = {number: signal.signal(number, stop) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def run_live(typed: str, folder: Path, settings: Settings, bars: Progress, overwrite: bool) -> None:
    """Write the results of the source that was `typed` to `folder` as they come. Whatever happens, they stay there."""
    _check(settings)
    lag = settings.lag or LAG
    settings = settings._replace(lag=lag)
    with live_folder(folder, output_names(settings.save), overwrite=overwrite, inputs=settings.files()) as recording:
        model = settings.load_model()  # Before the source opens, or frames would queue up meanwhile.
        part, recorded = Part(settings.start, settings.end), settings.recorded()
        source = LiveSource(typed, frame_rate(settings.fps), part, lag, say, keeps_failure=True)
        with closing(source), _stopped_by_signals(source):
            run, started = ClipRun(source, settings, model, folder), datetime.now().astimezone()

            def manifest(complete: bool) -> Manifest:
                live = {
                    "started": started.isoformat(timespec="seconds"),
                    "frames": run.frames,
                    "skipped": source.skipped,
                }
                identity = {"name": str(source.path), "digest": None}
                return Manifest(FORMAT, complete, identity, recorded, [], run.found(), listed_damage(source), live)

            recording.begin(manifest(False))
            updated = time.monotonic()
            say(f"Reading {source.path}. Ctrl-C ends the run and keeps its results.")
            try:
                for _ in run.written(folder, bars):
                    if time.monotonic() - updated > MANIFEST_SECONDS:
                        recording.update(manifest(False))
                        updated = time.monotonic()
            finally:
                with suppress(OSError):  # On a full disk, this would hide the error that ended the run.
                    recording.update(manifest(False))
            recording.update(manifest(True))
    if source.damage:
        say(f"warning: {describe_damage(source.path, source.damage)}")
    behind = f", and skipped {source.skipped} to stay within the lag" if source.skipped else ""
    say(f"Analysed {run.frames} frames{behind}")
    if source.failure:
        raise source.failure
