"""Takes a live source through a model and into a recording, until it ends or a signal comes."""

import os
import signal
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from threading import Event, Thread
from typing import Any

import torch
from rich.progress import Progress
from torch import nn

from torchsal.cli.options.settings import Settings, choose_device
from torchsal.cli.run import ClipRun, StampedBatch
from torchsal.cli.terminal import HANG_UP, handle_signals, print_message
from torchsal.cli.warm_up import capture_graphs
from torchsal.io.damage import describe_damage
from torchsal.io.frames import LiveStamp
from torchsal.io.live.addresses import address_scheme
from torchsal.io.live.source import DEFAULT_LAG, LiveSource
from torchsal.io.part import Part
from torchsal.io.read import frame_rate
from torchsal.result import Batch
from torchsal.results.appending import EarlierRun
from torchsal.results.folder import ResultFolder
from torchsal.results.manifest import LIVE_FORMAT, MANIFEST, Manifest, listed_files, lowest_format, read_manifest
from torchsal.results.record import FrameRecord
from torchsal.results.recording import Position, Recording
from torchsal.results.writers import IN_PARTS, Outputs, output_names

SAME_SIGNAL_SECONDS = 1.0  # Signals within these seconds count as one: a shell or `timeout` may pass one on twice.
UPDATE_SECONDS = 1.0  # The seconds between two updates of the manifest and counts.csv.
STDIN = 0  # The standard input's file descriptor.


def _offset_ids(batch: Batch, first: Position) -> Batch:
    """Return a batch whose ids and shots go on from `first`."""
    batch = batch._replace(shot=batch.shot + first.shot)
    if first.id == 1 or batch.ids is None or batch.seen is None:
        return batch
    pixels, rows = (torch.where(ids > 0, ids + (first.id - 1), ids) for ids in (batch.ids, batch.seen.ids))
    return batch._replace(ids=pixels, seen=batch.seen._replace(ids=rows))


class LiveRun(ClipRun):
    """A `ClipRun` whose results are written in place, after those of an `earlier` run if it is given one."""

    source: LiveSource

    def __init__(
        self, source: LiveSource, settings: Settings, model: nn.Module, folder: Path, earlier: EarlierRun | None
    ) -> None:
        super().__init__(source, settings, model, folder)
        self.folder, self.earlier, self.manifest_settings = folder, earlier, settings.to_manifest()
        self.last_record: FrameRecord | None = None
        if earlier:
            earlier.check_size(source.size)
            counting = self.output_options.counting._replace(earlier_totals=earlier.totals)
            self.output_options = self.output_options._replace(counting=counting)

    def record(self, scratch: Path, bars: Progress) -> None:
        """Write the results until the source ends. `scratch` is a hidden folder within the run's."""
        with closing(self.analyse()) as analysed:
            batches = self._try_first_batch(analysed, scratch / "trial")
            recording = self._make_recording(self.folder, scratch)
            if self.earlier:
                recording.resume(self.earlier.manifest, self.earlier.position, self.manifest())
            else:
                recording.begin(self.manifest())
            print_message(f"Reading {self.source.path}. Ctrl-C ends the run and keeps its results.")
            try:
                with (
                    closing(Outputs(self.source, self.folder, self.output_options, recording)) as outputs,
                    self._update_periodically(recording, outputs),
                ):
                    self.write_batches(outputs, self._reserve_numbers(batches, recording), bars)
            except BaseException:
                with suppress(OSError):  # On a full disk, this would hide the error that ended the run.
                    recording.update(self.manifest())
                raise
        recording.end(self.manifest()._replace(complete=self.source.failure is None))

    def _make_recording(self, folder: Path, scratch: Path) -> Recording:
        return Recording(folder, scratch, output_names([kind for kind in self.settings.save if kind not in IN_PARTS]))

    def _try_first_batch(self, batches: Iterator[StampedBatch], trial_folder: Path) -> Iterator[StampedBatch]:
        """Return `batches` after writing the first to `trial_folder`, so that a bad option fails before any removal."""
        (trial_folder / "scratch").mkdir(parents=True)
        trial = self._make_recording(trial_folder, trial_folder / "scratch")
        trial.begin(self.manifest())
        with closing(Outputs(self.source, trial_folder, self.output_options, trial)) as outputs:
            first = list(islice(batches, 1))
            for batch, stamps in first:
                outputs.add(batch, stamps)
            outputs.drain()
        return chain((first.pop() for _ in range(len(first))), batches)  # Popping frees the batch once it is used.

    def _reserve_numbers(self, batches: Iterable[StampedBatch], recording: Recording) -> Iterator[StampedBatch]:
        """Yield each batch with the recording's ids and shots, once the manifest has reserved those and its frames."""
        first = recording.used
        for batch, stamps in batches:
            batch, last = _offset_ids(batch, first), stamps[-1]
            ids = batch.seen.ids.flatten().tolist() if batch.seen is not None else []
            seconds = round(float(last.time + last.duration), 6)
            recording.reserve(Position(int(last.name) + 1, seconds, max(ids, default=0) + 1, batch.shot + 1))
            yield batch, stamps
            del batch

    @contextmanager
    def _update_periodically(self, recording: Recording, outputs: Outputs) -> Iterator[None]:
        """Keep the manifest and the totals up to date while the block runs, whether or not frames come."""
        done = Event()

        def update() -> None:
            while not done.wait(UPDATE_SECONDS):
                with suppress(OSError):  # A full disk ends the run when a result cannot be written.
                    recording.update(self.manifest())
                    outputs.counter.write_totals()

        thread = Thread(target=update, name="torchsal-manifest")
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def update_summary(self, records: list[FrameRecord]) -> None:
        """Also count skipped frames as active if the frame before them was. Lost frames never count."""
        super().update_summary(records)
        for record in records:
            previous, stamp, self.last_record = self.last_record, record.stamp, record._replace(pictures={})
            if previous and previous.box:
                assert isinstance(previous.stamp, LiveStamp) and isinstance(stamp, LiveStamp)
                if previous.stamp.gaps_before == stamp.gaps_before:
                    self.active_seconds += float(stamp.time - previous.stamp.time - previous.stamp.duration)

    def summary(self) -> dict[str, Any]:
        summary, earlier = super().summary(), self.earlier.found if self.earlier else {}
        for name in ("objects", "active_seconds"):
            if earlier.get(name):
                summary[name] = round(summary[name] + earlier[name], 3)
        return earlier | summary

    def manifest(self) -> Manifest:
        """Return the manifest of the run so far, for its `Recording` to fill in."""
        source, earlier = self.source, self.earlier.live if self.earlier else {}
        last = self.last_record and self.last_record.stamp
        live = {
            "started": earlier.get("started", source.started.isoformat(timespec="milliseconds")),
            "frames": earlier.get("frames", 0) + self.frame_count,
            "skipped": source.missed().skipped_frames,
            "size": source.size[::-1],
            "seconds": round(float(last.time + last.duration), 6) if last else earlier.get("seconds", 0.0),
        }
        identity = {"name": str(source.path), "digest": None}
        version = max(lowest_format(self.manifest_settings), LIVE_FORMAT)
        return Manifest(version, False, identity, self.manifest_settings, [], self.summary(), self.damage(), live)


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
    if "reframe" in settings.save:
        raise ValueError("--save reframe plans over a whole clip, so it needs a file and not a live source")
    if any(hint.frame is not None for hint in settings.hints):
        raise ValueError("a live source has no frame to name beforehand; of the hints, only --ignore works with it")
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
            options = LiveRun(source, settings, model, folder, earlier).stream_options
            # A camera is closed meanwhile, or its frames would queue up. A pipe or a download may not come again.
            if not source.may_be_recording:
                source.close()
            capture_graphs(model, source.size, options)
            source = source if source.may_be_recording else open_source()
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
