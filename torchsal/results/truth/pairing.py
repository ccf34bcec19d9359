"""Finds the results that belong to a clip of the ground truth."""

import os
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from torchsal.io.errors import FileError
from torchsal.results.folder import PARTIAL_FOLDER
from torchsal.results.manifest import MANIFEST, read_manifest
from torchsal.results.truth.text_files import read_utf8

IMAGE_OUTPUTS = ("maps", "masks", "objects")


def _result_folders(results: Path) -> Iterator[Path]:
    for root, folders, files in os.walk(results):
        if MANIFEST in files:
            folders[:] = set(folders) - {*IMAGE_OUTPUTS, "rgba"}
            yield Path(root)


def find_results(results: Path, name: Path) -> Path:
    """Return the result folder at `name`, or else the only one whose path ends so."""
    if (results / name).is_dir():
        return results / name
    matches = [folder for folder in _result_folders(results) if folder.parts[-len(name.parts) :] == name.parts]
    if len(matches) > 1:
        raise FileError(f"{results}: holds several clips named {name}; lay the masks out in the same folders")
    return matches[0] if matches else results / name


def check_results(results: Path, name: str, may_be_file: bool = False) -> None:
    """Raise unless `results` are those of a finished run on the clip `name`."""
    if not (results.exists() if may_be_file else results.is_dir()):
        raise FileError(f"{results}: missing; there is no prediction for the clip {name}")
    manifest = read_manifest(results)
    is_complete = manifest.complete if manifest else not (results / PARTIAL_FOLDER).exists()
    if not is_complete:
        raise FileError(f"{results}: the run that wrote this did not finish")


def read_clip_list(path: Path) -> list[str]:
    """Return the distinct clips of a DAVIS image set: a name on each line, or the paths of a frame and its mask."""
    names = []
    for line in filter(None, map(str.strip, read_utf8(path).splitlines())):
        entry = PurePosixPath(line)
        is_frame = entry.suffix.lower() in (".png", ".jpg") and "/" in line
        names.append(entry.parent.name if is_frame else str(entry).lstrip("/"))
    return list(dict.fromkeys(names))
