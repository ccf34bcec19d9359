"""Finds the clips in a folder of footage."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from torchsal.io.files.file_types import is_footage
from torchsal.io.files.images import fold_name, image_files, visible_entries
from torchsal.results.manifest import listed_files
from torchsal.results.tables.batch import BATCH_TABLE


class ListedClip(NamedTuple):
    """A clip's `path`, and the `name` of its result folder under the output."""

    path: Path
    name: Path


def find_clips(inputs: Iterable[Path], output: Path) -> tuple[list[ListedClip], int]:
    """Return the distinct clips among `inputs`, and the number of other files there.

    A clip is a file of `inputs`, or a video or a folder of frames at any depth in one of its folders.

    A clip is named by its path within its input. Where that would give clips of two folders one name, all clips of
    those folders are named from the folder above both. The files that a manifest lists are left out, as is the table
    in `output`. An input with no clip stays, to fail in its turn.
    """
    clips: dict[Path, tuple[Path, ListedClip]] = {}
    others: set[Path] = set()
    for path in inputs:
        for clip in (_search(path, set(), set(), others) if _is_folder(path) else []) or [path]:
            if clip == path:
                root, name = path.resolve().parent if _is_folder(path) else path.parent.resolve(), Path(clip_name(clip))
            else:
                root, name = path.resolve(), clip.parent.relative_to(path) / clip_name(clip)
            clips.setdefault(_canonical_path(clip), (root, ListedClip(clip, name)))
    roots = defaultdict(set)
    for root, listed in clips.values():
        roots[fold_name(listed.name.as_posix())].add(root)
    clashing = {root for group in roots.values() if len(group) > 1 for root in group}
    above = os.path.commonpath(clashing) if clashing else ""
    named = [
        ListedClip(path, root.relative_to(above) / name if root in clashing else name)
        for root, (path, name) in clips.values()
    ]
    return named, len(others - clips.keys() - {_canonical_path(output / BATCH_TABLE)})


def _is_folder(path: Path) -> bool:
    return os.path.isdir(path)  # noqa: PTH112  `Path.is_dir` raises where the folder above may not be read.


def _canonical_path(path: Path) -> Path:
    return path.absolute().parent.resolve() / path.name


def clip_name(path: Path) -> str:
    """Return the name of a clip's result folder: a file's stem, or a folder's whole name."""
    if _is_folder(path):
        return path.resolve().name if path.name in ("", "..") else path.name
    return path.stem if path.stem.strip(".") else path.name


def _find_stills(folder: Path, files: list[Path]) -> set[Path]:
    """Return the still images among a folder's `files`."""
    try:
        return set(image_files(folder))
    except Exception:  # One file trips the reader, which must not hide the others.
        return {path for path in files if not is_footage(path)}


def _search(folder: Path, visited: set[Path], results: set[Path], others: set[Path]) -> list[Path]:
    """Return the clips in `folder`, and add the files that are neither clips nor `results` to `others`."""
    visited, results = visited | {folder.resolve()}, results | listed_files(folder)
    try:
        entries = [path for path in visible_entries(folder) if path not in results]
        folders = {path for path in entries if path.is_dir()}
    except OSError:
        return [folder]
    files = [path for path in entries if path not in folders]
    stills = _find_stills(folder, files) if files else set()
    clips = []
    for path in entries:
        if path in folders:
            clips += [] if path.resolve() in visited else _search(path, visited, results, others)
        elif path not in stills and is_footage(path):
            clips.append(path)
        elif path not in stills:
            others.add(_canonical_path(path))
    # A few images beside other clips are posters, and those among results are retouched copies. Many are a clip.
    if len(stills) > len(clips) and stills.isdisjoint(results):
        return [folder, *clips]
    others.update(map(_canonical_path, stills - results))
    return clips
