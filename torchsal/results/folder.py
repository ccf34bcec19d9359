"""Puts results in place only once they are complete, and replaces only what torchsal wrote."""

import os
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from types import MappingProxyType
from typing import Any

import filelock

from torchsal.io.errors import FileError, blaming
from torchsal.results.manifest import FORMAT_2_SETTINGS, MANIFEST, Manifest, format_for, read_manifest

PARTIAL = ".torchsal-partial"
# What a file browser leaves in a folder that its owner sees as empty.
LITTER = {".DS_Store", "Thumbs.db", "desktop.ini"}


@contextmanager
def result_folder(
    folder: Path,
    names: Sequence[str],
    *,
    overwrite: bool,
    inputs: Sequence[Path] = (),
    identity: dict[str, Any],
    settings: dict[str, Any],
    notes: Mapping[str, Any] = MappingProxyType({}),
    beside: Collection[str] = (),
) -> Iterator[Path]:
    """Yield a hidden folder to write `names` in; if the block ends well, move them into `folder`, in that order.

    Until then, earlier results stay as they are.

    Args:
        folder: where the results go.
        names: the files and folders that the block will write.
        overwrite: whether `folder` may hold anything already.
        inputs: the files being read, which are never replaced.
        identity: the manifest's `input`.
        settings: the manifest's `settings`.
        notes: its other fields, which the block may fill in.
        beside: folders within `folder` that are for other clips' results.
    """
    with claimed_folder(folder, names, overwrite, inputs, beside) as stage:
        yield stage
        earlier = _earlier_files(folder, names, overwrite, inputs, beside)
        files = [file for name in names for file in _files_in(stage, name)]
        refuse_foreign(folder, files, set(earlier))
        _publish(stage, folder, earlier, Manifest(format_for(settings), True, identity, settings, files, **notes))


@contextmanager
def claimed_folder(
    folder: Path, names: Sequence[str], overwrite: bool, inputs: Sequence[Path], beside: Collection[str] = ()
) -> Iterator[Path]:
    """Lock `folder` if `names` may be written there, and yield a hidden, empty place inside it."""
    if folder.exists() and not folder.is_dir():
        raise FileError(f"{folder}: is a file; the output must be a folder")
    _refuse_inputs([folder / PARTIAL], inputs, "folder")  # What a killed run left there is about to be cleared.
    with blaming(folder, "cannot write the results"), _workspace(folder) as stage:
        _earlier_files(folder, names, overwrite, inputs, beside)
        yield stage


def _files_in(folder: Path, name: str) -> list[str]:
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
    stored = FORMAT_2_SETTINGS | manifest.settings
    for differs, what in (
        (manifest.input.get("digest") != identity["digest"], "another input"),
        (any(settings.get(name, value) != value for name, value in stored.items()), "other options"),
    ):
        if differs:
            raise FileError(f"{folder}: holds results of {what}; pass --overwrite to replace them")
    left = [folder / name for name in manifest.files if (folder / name).exists()]
    if len(left) == len(manifest.files):
        return True
    written = (folder / MANIFEST).stat().st_mtime
    if any(path.stat().st_mtime > written for path in left):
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


def is_unfinished(folder: Path) -> bool:
    """Return whether a run stopped, or is still going, before it left a complete result in `folder`."""
    manifest = read_manifest(folder)
    return not manifest.complete if manifest else (folder / PARTIAL).exists()


@contextmanager
def result_file(path: Path, overwrite: bool, inputs: Sequence[Path] = ()) -> Iterator[Path]:
    """Yield a hidden path to write; if the block ends well, move it to `path`, which may be none of the `inputs`."""
    if path.is_dir():
        raise FileError(f"{path}: is a folder; the output must be a file")
    _refuse_inputs([path], inputs, "file")
    if os.path.lexists(path) and not overwrite:
        raise FileError(f"{path}: exists already; pass --overwrite to replace it")
    with blaming(path, "cannot be written"):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".torchsal-", dir=path.parent) as stage:
            yield Path(stage, path.name)
            Path(stage, path.name).replace(path)


@contextmanager
def _workspace(folder: Path) -> Iterator[Path]:
    """Lock `folder`, and yield an empty place inside it. The system frees the lock of a run that is killed."""
    created, partial = not folder.exists(), folder / PARTIAL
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


def _earlier_files(
    folder: Path, names: Sequence[str], overwrite: bool, inputs: Sequence[Path], beside: Collection[str]
) -> list[str]:
    """Return the files that the new results replace. Raise if they would cost or mix with anything else."""
    manifest = read_manifest(folder)
    earlier = manifest.files_in(folder) if manifest else []
    tops = {name.partition("/")[0] for name in (manifest.files if manifest else ())}
    if any(path.is_dir() and path.samefile(folder) for path in inputs):
        raise FileError(f"{folder}: is the input; choose another output folder")
    _refuse_inputs([folder / name for name in {*tops, *names}], inputs, "folder")
    if not overwrite and any(path.name not in {PARTIAL, *LITTER, *beside} for path in folder.iterdir()):
        raise FileError(f"{folder}: not empty; pass --overwrite to replace what torchsal wrote there")
    refuse_foreign(folder, names, tops)
    return earlier


def _refuse_inputs(outputs: Sequence[Path], inputs: Sequence[Path], kind: str) -> None:
    """Raise if an input, or what it links to, is one of `outputs` or lies in one."""
    taken = {path.resolve() for path in outputs}
    for path in inputs:
        for place in (path.resolve(), path.parent.resolve() / path.name):
            if not taken.isdisjoint((place, *place.parents)):
                raise FileError(
                    f"{path}: the results would replace this input; copy it elsewhere or choose another output {kind}"
                )


def refuse_foreign(folder: Path, names: Sequence[str], ours: set[str]) -> None:
    """Raise if `folder` has one of `names` that is not `ours`."""
    there = set(os.listdir(folder))  # noqa: PTH208
    for name in names:
        top, inside, _ = name.partition("/")
        if name not in ours and (top in there or not inside) and os.path.lexists(folder / name):
            raise FileError(f"{folder / name}: torchsal did not write this; move it or choose another output folder")


def remove_files(folder: Path, files: list[str], listed: list[str]) -> None:
    """Delete `files`, and then the folders of those and of the `listed` names."""
    for name in reversed(files):
        (folder / name).unlink(missing_ok=True)
    for parent in {name.rpartition("/")[0] for name in (*files, *listed)} - {""}:
        with suppress(OSError):  # It stays if the user keeps files of their own in it.
            (folder / parent).rmdir()


def _publish(stage: Path, folder: Path, earlier: list[str], manifest: Manifest) -> None:
    """Swap the files. Meanwhile the manifest says that the folder is incomplete, and claims both old and new."""
    folders = [name for name in before.files if name.endswith("/")] if (before := read_manifest(folder)) else []
    interim = manifest._replace(complete=False, files=list(dict.fromkeys(folders + earlier + manifest.files)))
    (stage / ".interim").write_text(interim.text(indent=None))
    (stage / MANIFEST).write_text(manifest.text())
    (stage / ".interim").replace(folder / MANIFEST)
    remove_files(folder, earlier, folders)
    for top in dict.fromkeys(name.partition("/")[0] for name in manifest.files):
        merge = (folder / top).is_dir()
        for path in list((stage / top).iterdir()) if merge else [stage / top]:
            path.replace(folder / path.relative_to(stage))
    (stage / MANIFEST).replace(folder / MANIFEST)
