"""Puts results in place only once they are complete, and replaces only what torchsal wrote."""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import filelock

from torchsal.io.errors import FileError, as_file_error
from torchsal.results.manifest import FORMAT_2_SETTINGS, MANIFEST, Manifest, agrees_with, lowest_format, read_manifest

PARTIAL_FOLDER = ".torchsal-partial"  # Holds the lock and the unfinished results, within a result folder.
# What a file browser leaves in a folder that its owner sees as empty.
BROWSER_FILES = {".DS_Store", "Thumbs.db", "desktop.ini"}


class ResultFolder(NamedTuple):
    """Where a run's results go. The run writes them in the hidden folder that `lock` yields, and then calls `publish`.

    Until then, earlier results stay as they are. A live run writes in place instead, through a `Recording`.

    Attributes:
        path: the folder.
        names: the files and folders that the run will write, in the order in which they are put in place.
        overwrite: whether the folder may hold anything already.
        inputs: the files being read, which are never replaced.
        subfolders: the folders within it that hold other clips' results.
    """

    path: Path
    names: Sequence[str]
    overwrite: bool
    inputs: Sequence[Path] = ()
    subfolders: Collection[str] = ()

    @contextmanager
    def lock(self) -> Iterator[Path]:
        """Lock the folder if `names` may be written there, and yield a hidden, empty folder inside it."""
        if self.path.exists() and not self.path.is_dir():
            raise FileError(f"{self.path}: is a file; the output must be a folder")
        # What a killed run left in the hidden folder is about to be cleared.
        _refuse_inputs([self.path / PARTIAL_FOLDER], self.inputs, "folder")
        with as_file_error(self.path, "cannot write the results"), _lock_folder(self.path) as staging:
            self.check_replaceable()
            yield staging

    def check_replaceable(self) -> list[str]:
        """Return the earlier results' files. Raise if writing `names` would replace, or mix with, anything else."""
        folder, manifest = self.path, read_manifest(self.path)
        earlier = manifest.expand_files(folder) if manifest else []
        top_names = {name.partition("/")[0] for name in (manifest.files if manifest else ())}
        if any(path.is_dir() and path.samefile(folder) for path in self.inputs):
            raise FileError(f"{folder}: is the input; choose another output folder")
        _refuse_inputs([folder / name for name in {*top_names, *self.names}], self.inputs, "folder")
        allowed = {PARTIAL_FOLDER, *BROWSER_FILES, *self.subfolders}
        if not self.overwrite and any(path.name not in allowed for path in folder.iterdir()):
            raise FileError(f"{folder}: not empty; pass --overwrite to replace what torchsal wrote there")
        refuse_user_files(folder, self.names, top_names)
        return earlier

    def publish(self, staging: Path, identity: dict[str, Any], settings: dict[str, Any], **fields: Any) -> None:
        """Replace the earlier results by those in `staging`. The other arguments are the manifest's, from `input` on.

        Meanwhile the manifest says that the folder is incomplete, and lists both the old files and the new.
        """
        folder, earlier = self.path, self.check_replaceable()
        files = [file for name in self.names for file in _list_files(staging, name)]
        refuse_user_files(folder, files, set(earlier))
        manifest = Manifest(lowest_format(settings), True, identity, settings, files, **fields)
        previous = read_manifest(folder)
        live_folders = [name for name in previous.files if name.endswith("/")] if previous else []
        interim = manifest._replace(complete=False, files=list(dict.fromkeys(live_folders + earlier + files)))
        (staging / ".interim").write_text(interim.to_json(indent=None))
        (staging / MANIFEST).write_text(manifest.to_json())
        (staging / ".interim").replace(folder / MANIFEST)
        remove_files(folder, earlier, live_folders)
        for top in dict.fromkeys(name.partition("/")[0] for name in files):
            merge = (folder / top).is_dir()
            for path in list((staging / top).iterdir()) if merge else [staging / top]:
                path.replace(folder / path.relative_to(staging))
        (staging / MANIFEST).replace(folder / MANIFEST)


def _list_files(folder: Path, name: str) -> list[str]:
    """Return `name` if it is a file, or else the files in it. They are text, since a `Path` for each frame is slow."""
    if not (folder / name).is_dir():
        return [name]
    return [f"{name}/{inner}" for inner in sorted(os.listdir(folder / name))]  # noqa: PTH208


def is_finished(folder: Path, identity: dict[str, Any], settings: dict[str, Any]) -> bool:
    """Return whether `folder` holds all results of this input under these settings.

    Raises if running it again would replace results that it does not reproduce.
    """
    manifest = read_manifest(folder)
    if manifest and manifest.live:
        raise FileError(f"{folder}: holds a live recording; pass --overwrite to replace it")
    if manifest is None or not manifest.complete:
        return False
    is_same_input = manifest.input.get("digest") == identity["digest"]
    if not is_same_input or not agrees_with(settings, FORMAT_2_SETTINGS | manifest.settings):
        what = "other options" if is_same_input else "another input"
        raise FileError(f"{folder}: holds results of {what}; pass --overwrite to replace them")
    remaining = [folder / name for name in manifest.files if (folder / name).exists()]
    if len(remaining) == len(manifest.files):
        return True
    written = (folder / MANIFEST).stat().st_mtime
    if any(path.stat().st_mtime > written for path in remaining):
        raise FileError(f"{folder}: some results were removed and others edited; pass --overwrite to replace them")
    return False


def holds_results(folder: Path) -> bool:
    """Return whether `folder` has a manifest that does not call it incomplete, such as that of a newer release."""
    try:
        manifest = read_manifest(folder)
    except FileError:
        return True
    except OSError:
        return False
    return manifest is not None and manifest.complete


@contextmanager
def staged_file(path: Path, overwrite: bool, inputs: Sequence[Path] = ()) -> Iterator[Path]:
    """Yield a hidden path to write; if the block ends well, move it to `path`, which may be none of the `inputs`."""
    if path.is_dir():
        raise FileError(f"{path}: is a folder; the output must be a file")
    _refuse_inputs([path], inputs, "file")
    if os.path.lexists(path) and not overwrite:
        raise FileError(f"{path}: exists already; pass --overwrite to replace it")
    with as_file_error(path, "cannot be written"):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".torchsal-", dir=path.parent) as staging:
            yield Path(staging, path.name)
            Path(staging, path.name).replace(path)


@contextmanager
def _lock_folder(folder: Path) -> Iterator[Path]:
    """Lock `folder`, and yield an empty place inside it. The system frees the lock of a run that is killed."""
    created, partial = not folder.exists(), folder / PARTIAL_FOLDER
    partial.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(partial / "lock")
    try:
        lock.acquire(timeout=1)
    except filelock.Timeout as error:
        raise FileError(f"{folder}: another torchsal run is writing here") from error
    try:
        shutil.rmtree(partial / "files", ignore_errors=True)
        (partial / "files").mkdir()
        yield partial / "files"
    finally:
        shutil.rmtree(partial / "files", ignore_errors=True)
        lock.release()
        with suppress(OSError):
            (partial / "lock").unlink(missing_ok=True)
            partial.rmdir()
            if created:
                folder.rmdir()


def _refuse_inputs(outputs: Sequence[Path], inputs: Sequence[Path], kind: str) -> None:
    """Raise if an input, or what it links to, is one of `outputs` or lies in one."""
    output_paths = {path.resolve() for path in outputs}
    for path in inputs:
        for place in (path.resolve(), path.parent.resolve() / path.name):
            if not output_paths.isdisjoint((place, *place.parents)):
                advice = f"copy it elsewhere or choose another output {kind}"
                raise FileError(f"{path}: the results would replace this input; {advice}")


def refuse_user_files(folder: Path, names: Sequence[str], ours: set[str]) -> None:
    """Raise if `folder` has one of `names` that is not `ours`."""
    entries = set(os.listdir(folder))  # noqa: PTH208
    for name in names:
        top, inside, _ = name.partition("/")
        if name not in ours and (top in entries or not inside) and os.path.lexists(folder / name):
            raise FileError(f"{folder / name}: torchsal did not write this; move it or choose another output folder")


def remove_files(folder: Path, files: list[str], listed: list[str]) -> None:
    """Delete `files`, and then the folders of those and of the `listed` names."""
    for name in reversed(files):
        (folder / name).unlink(missing_ok=True)
    for parent in {name.rpartition("/")[0] for name in (*files, *listed)} - {""}:
        with suppress(OSError):  # It stays if the user keeps files of their own in it.
            (folder / parent).rmdir()
