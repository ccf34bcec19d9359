"""Takes an open live source through a model and into a recording."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from threading import Event, Thread
from typing import Any

import torch
from rich.progress import Progress
from torch import nn

from torchsal.cli.options.settings import Settings
from torchsal.cli.run import ClipRun, StampedBatch
from torchsal.cli.terminal import print_message
from torchsal.io.frames import LiveStamp
from torchsal.io.live.source import LiveSource
from torchsal.result import Batch
from torchsal.results.appending import EarlierRun
from torchsal.results.manifest import FORMAT, Manifest
from torchsal.results.record import FrameRecord
from torchsal.results.recording import Position, Recording
from torchsal.results.writers import IN_PARTS, Outputs, output_names

UPDATE_SECONDS = 1.0  # The seconds between two updates of the manifest and counts.csv.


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
        sums = {
            name: round(summary[name] + earlier[name], 3) for name in ("objects", "active_seconds") if earlier.get(name)
        }
        return earlier | summary | sums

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
        return Manifest(FORMAT, False, identity, self.manifest_settings, [], self.summary(), self.damage(), live)
