"""The folder of a live run, whose results are written in place so that others can follow them."""

from collections.abc import Iterable, Sequence
from fractions import Fraction
from pathlib import Path
from threading import RLock
from typing import Any, NamedTuple

from torchsal.results.folder import refuse_user_files, remove_files
from torchsal.results.manifest import CLIPS, MANIFEST, Manifest, find_live_pictures, read_manifest


class Position(NamedTuple):
    """The first `frame`, `time`, `id` and `shot` that a recording has not used."""

    frame: int = 0
    time: float = 0.0
    id: int = 1
    shot: int = 0


class Recording:
    """Lists each file in a locked `folder`'s manifest before it is written, so that after a kill none is unlisted.

    Any thread may call it, once it has begun. `scratch` is a hidden folder within it, for what is not finished.
    `names` are the tables and folders that grow from the start. Other files come from `claim_file`.

    Attributes:
        starts: the time in seconds at which each file from `claim_file` begins.
        used: how far the results go.
        reserved: how far the manifest says that they may go.
    """

    MAX_LISTED = 100_000  # With more pictures than this, the manifest lists only their folders.
    RESERVED_FRAMES = 100  # How many frames are reserved at once, so that the manifest is seldom written.
    RESERVED_SECONDS = 4.0  # How much time is reserved at once.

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
        files = earlier.expand_files(self.folder) if earlier else []
        self._refuse_user_pictures(files)
        if earlier:
            self._save(earlier._replace(complete=False))
            remove_files(self.folder, files, earlier.files)
        self.update(manifest)

    def resume(self, earlier: Manifest, position: Position, manifest: Manifest) -> None:
        """Take over the files of an `earlier` run that stopped at `position`, and write a first `manifest`."""
        files = earlier.expand_files(self.folder)
        self._refuse_user_pictures(files, position.frame)
        self.files |= dict.fromkeys(name for name in files if not name.startswith(tuple(self.picture_folders)))
        self.starts = dict((earlier.live or {}).get("starts", {}))
        self.used = self.reserved = position
        self.update(manifest)

    def _refuse_user_pictures(self, ours: list[str], first_frame: int = 0) -> None:
        """Raise if the run could come to write over a picture that is not `ours`."""
        pictures = (item for name in self.picture_folders for item in find_live_pictures(self.folder, name).items())
        refuse_user_files(self.folder, [name for name, frame in pictures if frame >= first_frame], set(ours))

    def reserve(self, position: Position) -> None:
        """Note that everything before `position` is about to be written."""
        with self._lock:
            self.used = used = Position._make(map(max, self.used, position))
            if any(needed > held for needed, held in zip(used, self.reserved, strict=True)):
                frame, time = used.frame + self.RESERVED_FRAMES, used.time + self.RESERVED_SECONDS
                self.reserved = used._replace(frame=frame, time=time)
                self.update(self._manifest)

    def claim_file(self, names: Iterable[str], start: Fraction) -> Path:
        """List and return the first of `names` that is free, for what begins at the time `start`."""
        with self._lock:
            free = (name for name in names if name not in self.files and not (self.folder / name).exists())
            self.files[name := next(free)], self.starts[name] = None, round(float(start), 6)
            self.update(self._manifest)
        return self.folder / name

    def release_file(self, path: Path) -> None:
        """Delete what `claim_file` gave, and free its name."""
        with self._lock:
            path.unlink(missing_ok=True)
            name = path.relative_to(self.folder).as_posix()
            del self.files[name], self.starts[name]
            self.update(self._manifest)

    def update(self, manifest: Manifest) -> None:
        """Write `manifest`, with the `files` and the position filled in."""
        with self._lock:
            self._manifest = manifest
            self._save(self._fill_in(manifest))

    def end(self, manifest: Manifest) -> None:
        """Write the last `manifest`, once nothing else is being written. It lists each picture if there are few."""
        self.reserved = self.used
        manifest = self._fill_in(manifest)
        if self.used.frame * len(self.picture_folders) <= self.MAX_LISTED:
            files = manifest.expand_files(self.folder)
            with_files = {f"{name.partition('/')[0]}/" for name in files}
            empty_folders = [name for name in self.growing if name.endswith("/") and name not in with_files]
            manifest = manifest._replace(files=files + empty_folders)
        self._save(manifest)

    def _fill_in(self, manifest: Manifest) -> Manifest:
        live: dict[str, Any] = {**(manifest.live or {}), "starts": self.starts, "next": self.reserved._asdict()}
        return manifest._replace(files=list(self.files), live=live)

    def _save(self, manifest: Manifest) -> None:
        (self.scratch / MANIFEST).write_text(manifest.to_json())
        (self.scratch / MANIFEST).replace(self.folder / MANIFEST)
