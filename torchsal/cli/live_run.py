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
from torchsal.cli.run import Analysed, ClipRun, listed_damage
from torchsal.cli.terminal import say
from torchsal.io.live.source import LiveSource
from torchsal.io.source import LiveStamp
from torchsal.result import Batch
from torchsal.results.appending import EarlierRun
from torchsal.results.manifest import FORMAT, Manifest
from torchsal.results.record import FrameRecord
from torchsal.results.recording import Position, Recording
from torchsal.results.writers import IN_PARTS, Outputs, output_names

NOTING_SECONDS = 1.0  # The manifest and the totals are brought up to date this often.


def _renumbered(batch: Batch, first: Position) -> Batch:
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
        self.folder, self.earlier, self.recorded = folder, earlier, settings.recorded()
        self.latest: FrameRecord | None = None
        if earlier:
            earlier.check_size(source.size)
            self.options = self.options._replace(counted=self.options.counted._replace(before=earlier.totals))

    def record(self, scratch: Path, bars: Progress) -> None:
        """Write the results until the source ends. `scratch` is a hidden folder within the run's."""
        with closing(self.analysed()) as analysed:
            batches = self._tried(analysed, scratch / "trial")
            recording = self._recording(self.folder, scratch)
            if self.earlier:
                recording.resume(self.earlier.manifest, self.earlier.position, self.manifest())
            else:
                recording.begin(self.manifest())
            say(f"Reading {self.source.path}. Ctrl-C ends the run and keeps its results.")
            try:
                with (
                    closing(Outputs(self.source, self.folder, self.options, recording)) as outputs,
                    self._noting(recording, outputs),
                ):
                    self.feed(outputs, self._reserved(batches, recording), bars)
            except BaseException:
                with suppress(OSError):  # On a full disk, this would hide the error that ended the run.
                    recording.update(self.manifest())
                raise
        recording.end(self.manifest()._replace(complete=self.source.failure is None))

    def _recording(self, folder: Path, scratch: Path) -> Recording:
        return Recording(folder, scratch, output_names([kind for kind in self.settings.save if kind not in IN_PARTS]))

    def _tried(self, batches: Iterator[Analysed], place: Path) -> Iterator[Analysed]:
        """Return `batches` after writing the first to `place`, so that early errors precede any removal."""
        (place / "scratch").mkdir(parents=True)
        trial = self._recording(place, place / "scratch")
        trial.begin(self.manifest())
        with closing(Outputs(self.source, place, self.options, trial)) as outputs:
            first = list(islice(batches, 1))
            for batch, stamps in first:
                outputs.add(batch, stamps)
            outputs.drain()
        return chain((first.pop() for _ in range(len(first))), batches)  # A list would hold it for the whole run.

    def _reserved(self, batches: Iterable[Analysed], recording: Recording) -> Iterator[Analysed]:
        """Yield each batch in the recording's numbers, once the manifest says that those are taken."""
        first = recording.used
        for batch, stamps in batches:
            batch, last = _renumbered(batch, first), stamps[-1]
            ids = batch.seen.ids.flatten().tolist() if batch.seen is not None else []
            seconds = round(float(last.time + last.duration), 6)
            recording.advance(Position(int(last.name) + 1, seconds, max(ids, default=0) + 1, batch.shot + 1))
            yield batch, stamps
            del batch

    @contextmanager
    def _noting(self, recording: Recording, outputs: Outputs) -> Iterator[None]:
        """Keep the manifest and the totals up to date while the block runs, whether or not frames come."""
        done = Event()

        def note() -> None:
            while not done.wait(NOTING_SECONDS):
                with suppress(OSError):  # A full disk ends the run when a result cannot be written.
                    recording.update(self.manifest())
                    outputs.counting.publish()

        thread = Thread(target=note, name="torchsal-manifest")
        thread.start()
        try:
            yield
        finally:
            done.set()
            thread.join()

    def tally(self, records: list[FrameRecord]) -> None:
        """Let a frame last until the next, so that skipped frames count as the one before them. Lost ones do not."""
        super().tally(records)
        for record in records:
            before, stamp, self.latest = self.latest, record.stamp, record._replace(pictures={})
            if before and before.box:
                assert isinstance(before.stamp, LiveStamp) and isinstance(stamp, LiveStamp)
                if before.stamp.gaps_before == stamp.gaps_before:
                    self.active_seconds += float(stamp.time - before.stamp.time - before.stamp.duration)

    def found(self) -> dict[str, Any]:
        found, before = super().found(), self.earlier.found if self.earlier else {}
        sums = {
            name: round(found[name] + before[name], 3) for name in ("objects", "active_seconds") if before.get(name)
        }
        return before | found | sums

    def manifest(self) -> Manifest:
        """Return the manifest of the run so far, for its `Recording` to fill in."""
        source, before, last = self.source, self.earlier.live if self.earlier else {}, self.latest and self.latest.stamp
        live = {
            "started": before.get("started", source.started.isoformat(timespec="milliseconds")),
            "frames": before.get("frames", 0) + self.frames,
            "skipped": source.missed().skipped_frames,
            "size": source.size[::-1],
            "seconds": round(float(last.time + last.duration), 6) if last else before.get("seconds", 0.0),
        }
        identity = {"name": str(source.path), "digest": None}
        return Manifest(FORMAT, False, identity, self.recorded, [], self.found(), listed_damage(source), live)
