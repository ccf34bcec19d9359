"""Writes a live run's videos and pages in parts, since a player or a browser cannot open days of footage."""

from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path

from torchsal.io.frames import Stamp
from torchsal.results.record import FrameRecord, Writer
from torchsal.results.recording import Recording

PART_SECONDS = 3600  # The length of each part.


def part_names(name: str) -> Iterator[str]:
    """Yield `overlay.mp4`, `overlay-0002.mp4` and so on."""
    yield name
    yield from (f"{Path(name).stem}-{number:04}{Path(name).suffix}" for number in count(2))


class PartWriter(Writer):
    """Begins a new file in `recording` with the first frame that is `PART_SECONDS` past the last file's start.

    Args:
        name: the first file's name.
        make_writer: returns the writer of a file that has this path and first frame.
        in_place: whether a file can be used while it is written. If not, it is put in place once it is whole.
    """

    def __init__(
        self, recording: Recording, name: str, make_writer: Callable[[Path, Stamp], Writer], in_place: bool
    ) -> None:
        self.recording, self.name, self.make_writer, self.in_place = recording, name, make_writer, in_place
        self.part: tuple[Writer, Stamp] | None = None

    def write(self, record: FrameRecord) -> None:
        stamp, recording = record.stamp, self.recording
        if self.part and stamp.time - self.part[1].time >= PART_SECONDS:
            self.finish()
        if not self.part:
            path = recording.claim_file(part_names(self.name), stamp.time) if self.in_place else None
            self.part = self.make_writer(path or recording.scratch / self.name, stamp), stamp
        self.part[0].write(record)

    def finish(self) -> None:
        if self.part:
            writer, first = self.part
            writer.finish()
            self.close()
            if not self.in_place:
                path = self.recording.claim_file(part_names(self.name), first.time)
                (self.recording.scratch / self.name).replace(path)

    def close(self) -> None:
        if self.part:
            self.part[0].close()
        self.part = None
