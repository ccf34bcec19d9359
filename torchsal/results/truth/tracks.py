"""Pairs results with ground truth in MOTChallenge's format."""

import os
from pathlib import Path

from torch import Tensor

from torchsal.io.errors import FileError
from torchsal.io.files.images import image_files, natural_key, visible_entries
from torchsal.results.manifest import MANIFEST, read_manifest
from torchsal.results.truth.pairing import check_results, find_results, read_clip_list
from torchsal.results.truth.track_files import read_mot, read_tracks


class TrackClip:
    """A clip's `truth` file, and the file of its `prediction`."""

    def __init__(self, results: Path, truth: Path, name: str) -> None:
        self.name, self.truth = name, truth
        check_results(results, name, may_be_file=True)
        self.manifest = read_manifest(results) if results.is_dir() else None
        choices = [results / "mot.txt", results / "tracks.csv"] if results.is_dir() else [results]
        if not (present := [path for path in choices if path.is_file()]):
            raise FileError(f"{results}: holds no tracks; run it with --save mot or --save tracks")
        self.prediction = present[0]

    def files(self) -> list[Path]:
        """Return the files that scoring reads."""
        return [self.truth, self.prediction, self.prediction.parent / MANIFEST]

    def is_part(self) -> bool:
        """Return whether only a part of the clip was run."""
        return self.manifest is not None and any(self.manifest.settings.get(bound) for bound in ("start", "end"))

    def read_prediction(self) -> Tensor:
        if self.prediction.name == "tracks.csv":
            return read_tracks(self.prediction, self.manifest.settings.get("fps", 24) if self.manifest else 24)
        tracks = read_mot(self.prediction)
        if self.manifest and "mot" in self.manifest.outdated_outputs():  # Its pixels count from 0.
            tracks[:, 2:] += 1
        return tracks


def _clip_name(path: Path) -> str:
    """Return the name of the clip that a truth file is for: NAME.txt, or NAME/gt/gt.txt."""
    path = path.absolute()
    return path.parents[1].name if (path.parent.name, path.stem) == ("gt", "gt") else path.stem


def find_track_files(truth: Path) -> dict[str, Path]:
    """Return the MOTChallenge file of each clip in `truth` by its name, or none if that holds masks."""
    if not truth.is_dir():
        return {_clip_name(truth): truth} if truth.is_file() else {}
    files = [*truth.glob("gt/gt.txt"), *truth.glob("*/gt/gt.txt")]
    if not files and not any(image_files(Path(folder)) for folder, _, _ in os.walk(truth)):
        inner = truth / "tracks" if (truth / "tracks").is_dir() else truth
        files = [path for path in visible_entries(inner) if path.suffix.lower() == ".txt"]
        files = [path for path in files if path.stem == "gt"] or files  # CVAT puts labels.txt beside it.
    return {_clip_name(path): path for path in sorted(files, key=lambda path: natural_key(_clip_name(path)))}


def pair_track_clips(results: Path, files: dict[str, Path], clip_list: Path | None = None) -> list[TrackClip]:
    """Return the clips of the truth `files`, or those in the file `clip_list`. Raises if a prediction is missing."""
    names = read_clip_list(clip_list) if clip_list else list(files)
    if clip_list and names[:1] == ["name"] and "name" not in files:  # The heading of MOTChallenge's own lists.
        del names[0]
    if not names:
        raise FileError(f"{clip_list}: lists no clips")
    clips = []
    for name in names:
        if name not in files:
            raise FileError(f"{clip_list}: lists {name}, for which there is no truth")
        is_single = results.is_file() or any((results / file).exists() for file in (MANIFEST, "mot.txt", "tracks.csv"))
        if is_single and len(names) == 1:
            prediction = results
        elif (results / f"{name}.txt").is_file():  # As other trackers write them.
            prediction = results / f"{name}.txt"
        else:
            prediction = find_results(results, Path(name))
        clips.append(TrackClip(prediction, files[name], name))
    return clips
