"""Finds the clips in a folder of footage."""

from collections.abc import Iterable
from pathlib import Path

from torchsal.io.images import image_files, visible_entries
from torchsal.results.manifest import MANIFEST
from torchsal.results.output import PARTIAL

VIDEO_SUFFIXES = {
    *(".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".mkv", ".webm", ".avi", ".divx", ".gif", ".flv", ".f4v"),
    *(".ts", ".mts", ".m2ts", ".mpg", ".mpeg", ".m2v", ".vob", ".wmv", ".asf", ".ogv", ".mxf", ".dv", ".y4m"),
    *(".h264", ".h265", ".hevc", ".ivf"),
}


def find_clips(inputs: Iterable[Path], output: Path) -> list[Path]:
    """Return each file of `inputs`, and the videos and frame folders at any depth in each folder, once.

    The folder `output` and earlier results are passed over. An input with no clip stays, to fail in its turn.
    """
    clips: dict[Path, Path] = {}
    for path in inputs:
        found = _search(path, {output.resolve()}) if path.is_dir() else []
        for clip in found or [path]:
            clips.setdefault(clip.absolute().parent.resolve() / clip.name, clip)
    return list(clips.values())


def clip_name(path: Path) -> str:
    """Return the name of a clip's result folder: a file's stem, or a folder's whole name."""
    if path.is_dir():
        return path.resolve().name if path.name in ("", "..") else path.name
    return path.stem if path.stem.strip(".") else path.name


def _search(folder: Path, passed: set[Path]) -> list[Path]:
    passed = passed | {folder.resolve()}
    try:
        entries, images = visible_entries(folder), set(image_files(folder))
    except OSError:
        return [folder]
    clips = []
    for path in entries:
        if path.is_dir():
            if path.resolve() not in passed and not (path / MANIFEST).exists() and not (path / PARTIAL).exists():
                clips += _search(path, passed)
        elif path.suffix.lower() in VIDEO_SUFFIXES and path not in images:
            clips.append(path)
    # A few images beside other clips are posters; many are a clip of their own.
    return [folder, *clips] if len(images) > len(clips) else clips
