"""Pairs results with ground truth that is masks."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from torchsal.io.errors import FileError
from torchsal.io.files.images import fold_name, image_files, images_by_stem, visible_entries
from torchsal.io.frame_size import describe_size
from torchsal.io.labels.masks import mask_threshold, read_ids, read_map, read_mask_levels, read_void
from torchsal.results.collection import clip_name
from torchsal.results.manifest import MANIFEST
from torchsal.results.truth.pairing import IMAGE_OUTPUTS, check_results, find_results, read_clip_list
from torchsal.results.truth.text_files import read_boxes


class MaskClip:
    """A clip's labelled frames, each with its predictions.

    Attributes:
        frames: the names of the labelled frames, in order.
        outputs: which of `maps`, `masks`, `objects` and `boxes.csv` were predicted.
    """

    def __init__(self, results: Path, truth: Path, name: str) -> None:
        self.name, self.results = name, results
        self._truth = images_by_stem(truth)
        self.frames = list(self._truth)
        if not self.frames:
            raise FileError(f"{truth}: holds no ground-truth masks")
        check_results(results, name)
        self.outputs = {name for name in (*IMAGE_OUTPUTS, "boxes.csv") if (results / name).exists()}
        self._maps = self._match_frames(results / "maps") if "maps" in self.outputs else {}
        self._masks = self._match_frames(results / "masks") if "masks" in self.outputs else {}
        self._ids = self._match_frames(results / "objects") if "objects" in self.outputs else {}
        self._boxes = read_boxes(results / "boxes.csv", self.frames) if "boxes.csv" in self.outputs else {}
        if not self.outputs:  # Other tools put their images straight in the clip's folder.
            self._masks, self.outputs = self._match_frames(results), {"images"}
        self._truth_level, self._mask_level = mask_threshold(self._truth.values()), mask_threshold(self._masks.values())

    def files(self) -> list[Path]:
        """Return the files that scoring reads."""
        pictures = (path for paths in (self._truth, self._maps, self._masks, self._ids) for path in paths.values())
        return [*pictures, self.results / "boxes.csv", self.results / MANIFEST]

    def read(self, frame: str) -> tuple[Tensor | None, Tensor | None, Tensor | None, Tensor, Tensor]:
        """Return the saliency, mask, boxes, truth and void of one of `frames`, as `score_frames` takes them."""
        truth = read_mask_levels(self._truth[frame]) > self._truth_level
        saliency = self._read_image(self._maps, frame, read_map, truth) if self._maps else None
        levels = self._read_image(self._masks, frame, read_mask_levels, truth) if self._masks else None
        mask = None if levels is None else levels > self._mask_level
        return (
            levels if "images" in self.outputs else saliency,
            self.read_ids(frame)[0] > 0 if mask is None and self._ids else mask,
            torch.tensor([self._boxes[frame]], dtype=torch.float64) if self._boxes else None,
            torch.from_numpy(truth)[None],
            torch.from_numpy(read_void(self._truth[frame]))[None],
        )

    def read_ids(self, frame: str) -> tuple[Tensor, Tensor]:
        """Return the predicted and the true ids of one of `frames`, if `outputs` has objects."""
        truth = read_ids(self._truth[frame])
        return self._read_image(self._ids, frame, read_ids, truth), torch.from_numpy(truth)[None]

    def _read_image(
        self, paths: dict[str, Path], frame: str, read: Callable[[Path], np.ndarray], truth: np.ndarray
    ) -> Tensor:
        if (image := read(paths[frame])).shape != truth.shape:
            sizes = f"is {describe_size(image.shape)} but {self._truth[frame]} is {describe_size(truth.shape)}"
            raise FileError(f"{paths[frame]}: {sizes}")
        return torch.from_numpy(image)[None]

    def _match_frames(self, folder: Path) -> dict[str, Path]:
        by_stem = {fold_name(name): path for name, path in images_by_stem(folder).items()}
        for name in self.frames:
            if fold_name(name) not in by_stem:
                raise FileError(f"{folder / name}.png: missing; there is no prediction for {self._truth[name]}")
        return {name: by_stem[fold_name(name)] for name in self.frames}


def _mask_folders(folder: Path) -> list[Path]:
    """Return `folder` if it holds masks, and otherwise those below it that do."""
    inner = [path for path in visible_entries(folder) if path.is_dir()] if folder.is_dir() else []
    return [folder] if not inner or image_files(folder) else [below for path in inner for below in _mask_folders(path)]


def pair_mask_clips(results: Path, truth: Path, clip_list: Path | None = None) -> list[MaskClip]:
    """Return every clip of `truth`, or those in the file `clip_list`. Raises if any prediction is missing.

    `truth` holds one clip's masks, or a folder of masks for each clip at any depth, or is a DAVIS folder above those.
    """
    for level in ("Annotations", "480p"):
        if (truth / level).is_dir():
            truth = truth / level
    folders = [path for path in visible_entries(truth) if path.is_dir()]
    if clip_list:
        folders = [truth / name for name in read_clip_list(clip_list)]
        if not folders:
            raise FileError(f"{clip_list}: lists no clips")
    elif len(image_files(truth)) >= len(folders):
        name = clip_name(truth)
        inner = results if (results / MANIFEST).exists() else find_results(results, Path(name))
        return [MaskClip(inner if inner.is_dir() and name not in IMAGE_OUTPUTS else results, truth, name)]
    names = [inner.relative_to(truth) for folder in folders for inner in _mask_folders(folder)]
    clips = [MaskClip(find_results(results, name), truth / name, name.as_posix()) for name in names]
    expected = set().union(*(clip.outputs for clip in clips)) - {"images"}
    for clip in clips:
        for name in sorted(expected - clip.outputs):
            raise FileError(f"{clip.results / name}: missing, though other clips have it")
    return clips
