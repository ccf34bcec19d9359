"""Pairs results with ground truth in MOTChallenge's format."""

import os
from pathlib import Path

from torch import Tensor

from torchsal.io.errors import FileError
from torchsal.io.files.images import image_files, natural_key, visible_entries
from torchsal.results.folder import is_unfinished
from torchsal.results.manifest import MANIFEST, read_manifest
from torchsal.results.truth.masks import clip_names, results_for
from torchsal.results.truth.track_files import read_mot, read_tracks


class TrackedClip:
    """A clip's `truth` file, and the file of the tracks that were `found` in it."""

    def __init__(self, results: Path, truth: Path, name: str) -> None:
        self.name, self.truth = name, truth
        if not results.exists():
            raise FileError(f"{results}: missing; there is no prediction for the clip {name}")
        if results.is_dir() and is_unfinished(results):
            raise FileError(f"{results}: the run that wrote this did not finish")
        self.manifest = read_manifest(results) if results.is_dir() else None
        choices = [results / "mot.txt", results / "tracks.csv"] if results.is_dir() else [results]
        if not (present := [path for path in choices if path.is_file()]):
            raise FileError(f"{results}: holds no tracks; run it with --save mot or --save tracks")
        self.found = present[0]

    def files(self) -> list[Path]:
        """Return the files that scoring reads."""
        return [self.truth, self.found, self.found.parent / MANIFEST]

    def is_part(self) -> bool:
        """Return whether only a part of the clip was run."""
        return self.manifest is not None and any(self.manifest.settings.get(bound) for bound in ("start", "end"))

    def read_found(self) -> Tensor:
        if self.found.name == "tracks.csv":
            return read_tracks(self.found, self.manifest.settings.get("fps", 24) if self.manifest else 24)
        tracks = read_mot(self.found)
        if self.manifest and "mot" in self.manifest.outdated():  # Its pixels count from 0.
            tracks[:, 2:] += 1
        return tracks


def _name(path: Path) -> str:
    """Return the name of the clip that a truth file is for: NAME.txt, or NAME/gt/gt.txt."""
    path = path.absolute()
    return path.parents[1].name if (path.parent.name, path.stem) == ("gt", "gt") else path.stem


def truth_files(truth: Path) -> dict[str, Path]:
    """Return the MOTChallenge file of each clip in `truth` by its name, or none if that holds masks."""
    if not truth.is_dir():
        return {_name(truth): truth} if truth.is_file() else {}
    files = [*truth.glob("gt/gt.txt"), *truth.glob("*/gt/gt.txt")]
    if not files and not any(image_files(Path(folder)) for folder, _, _ in os.walk(truth)):
        inner = truth / "tracks" if (truth / "tracks").is_dir() else truth
        files = [path for path in visible_entries(inner) if path.suffix.lower() == ".txt"]
        files = [path for path in files if path.stem == "gt"] or files  # CVAT puts labels.txt beside it.
    return {_name(path): path for path in sorted(files, key=lambda path: natural_key(_name(path)))}


def tracked_clips(results: Path, files: dict[str, Path], listed: Path | None = None) -> list[TrackedClip]:
    """Return the clips of these `truth_files`, or those in the file `listed`. Raises if any prediction is missing."""
    names = list(dict.fromkeys(clip_names(listed))) if listed else list(files)
    if listed and names[:1] == ["name"] and "name" not in files:  # The heading of MOTChallenge's own lists.
        del names[0]
    if not names:
        raise FileError(f"{listed}: lists no clips")
    clips = []
    for name in names:
        if name not in files:
            raise FileError(f"{listed}: lists {name}, for which there is no truth")
        is_own = results.is_file() or any((results / one).exists() for one in (MANIFEST, "mot.txt", "tracks.csv"))
        if is_own and len(names) == 1:
            found = results
        elif (results / f"{name}.txt").is_file():  # As other trackers write them.
            found = results / f"{name}.txt"
        else:
            found = results_for(results, Path(name))
        clips.append(TrackedClip(found, files[name], name))
    return clips
