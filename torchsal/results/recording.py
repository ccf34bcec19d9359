"""The folder of a live run, whose results are written in place so that others can follow them."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from pathlib import Path
from threading import RLock
from typing import Any, NamedTuple

from torchsal.results.folder import refuse_foreign, remove_files
from torchsal.results.manifest import CLIPS, MANIFEST, Manifest, pictures_in, read_manifest


class Position(NamedTuple):
    """The first `frame`, `time`, `id` and `shot` that a recording has not used."""

    frame: int = 0
    time: float = 0.0
    id: int = 1
    shot: int = 0


class Recording:
    """Keeps a locked `folder`'s manifest ahead of its files, so that a kill leaves no doubt whose each file is.

    Any thread may call it, once it has begun.

    Args:
        folder: where the results go.
        scratch: a hidden folder within it, for what is not finished.
        names: the tables and folders that grow from the start. Other files come from `new_file`.
    """

    MOST_LISTED = 100_000  # More pictures than these stay listed by their folders.
    AHEAD_FRAMES, AHEAD_SECONDS = 100, 4.0  # So much is reserved at once.

    def __init__(self, folder: Path, scratch: Path, names: Sequence[str]) -> None:
        self.folder, self.scratch = folder, scratch
        self.growing = [name if Path(name).suffix else f"{name}/" for name in names]
        self.picture_folders = [name for name in self.growing if name.endswith("/") and name != CLIPS]
        self.files = dict.fromkeys(self.growing)
        self.starts: dict[str, float] = {}
        self.used = self.reserved = Position()
        self._lock = RLock()

    def begin(self, manifest: Manifest) -> None:
        """Remove any earlier results, and write a first `manifest`."""
        earlier = read_manifest(self.folder)
        files = earlier.files_in(self.folder) if earlier else []
        self._refuse_foreign_pictures(files)
        if earlier:
            self._store(earlier._replace(complete=False))
            remove_files(self.folder, files, earlier.files)
        self.update(manifest)

    def resume(self, earlier: Manifest, position: Position, manifest: Manifest) -> None:
        """Take over the files of an `earlier` run that stopped at `position`, and write a first `manifest`."""
        files = earlier.files_in(self.folder)
        self._refuse_foreign_pictures(files, position.frame)
        self.files |= dict.fromkeys(name for name in files if not name.startswith(tuple(self.picture_folders)))
        self.starts = dict((earlier.live or {}).get("starts", {}))
        self.used = self.reserved = position
        self.update(manifest)

    def _refuse_foreign_pictures(self, ours: list[str], first_frame: int = 0) -> None:
        """Raise if the run could come to write over a picture that is not `ours`."""
        pictures = (item for name in self.picture_folders for item in pictures_in(self.folder, name).items())
        refuse_foreign(self.folder, [name for name, frame in pictures if frame >= first_frame], set(ours))

    def advance(self, position: Position) -> None:
        """Note that everything before `position` is about to be written."""
        with self._lock:
            self.used = used = Position._make(map(max, self.used, position))
            if any(needed > held for needed, held in zip(used, self.reserved, strict=True)):
                self.reserved = used._replace(frame=used.frame + self.AHEAD_FRAMES, time=used.time + self.AHEAD_SECONDS)
                self.update(self._manifest)

    def new_file(self, names: Iterable[str], start: Fraction) -> Path:
        """List and return the first of `names` that is free, for what begins at the time `start`."""
        with self._lock:
            free = (name for name in names if name not in self.files and not (self.folder / name).exists())
            self.files[name := next(free)], self.starts[name] = None, round(float(start), 6)
            self.update(self._manifest)
        return self.folder / name

    def drop_file(self, path: Path) -> None:
        """Delete what `new_file` gave, and free its name."""
        with self._lock:
            path.unlink(missing_ok=True)
            name = path.relative_to(self.folder).as_posix()
            del self.files[name], self.starts[name]
            self.update(self._manifest)

    def update(self, manifest: Manifest) -> None:
        """Write `manifest`, with the `files` and the position filled in."""
        with self._lock:
            self._manifest = manifest
            self._store(self._filled(manifest))

    def end(self, manifest: Manifest) -> None:
        """Write the last `manifest`, once nothing else is being written. It lists each picture if there are few."""
        self.reserved = self.used
        manifest = self._filled(manifest)
        if self.used.frame * len(self.picture_folders) <= self.MOST_LISTED:
            files = manifest.files_in(self.folder)
            filled = {f"{name.partition('/')[0]}/" for name in files}
            manifest = manifest._replace(
                files=files + [one for one in self.growing if one[-1] == "/" and one not in filled]
            )
        self._store(manifest)

    def _filled(self, manifest: Manifest) -> Manifest:
        live: dict[str, Any] = {**(manifest.live or {}), "starts": self.starts, "next": self.reserved._asdict()}
        return manifest._replace(files=list(self.files), live=live)

    def _store(self, manifest: Manifest) -> None:
        (self.scratch / MANIFEST).write_text(manifest.text())
        (self.scratch / MANIFEST).replace(self.folder / MANIFEST)
