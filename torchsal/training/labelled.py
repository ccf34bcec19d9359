"""Labelled clips on disk: `videos/NAME.*` and pictures in `masks/NAME/`, for any of the frames."""

from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ..io import FileError, open_source
from ..io.files.file_types import is_footage
from ..io.files.images import fold_name, image_files, images_by_stem, visible_entries
from ..io.labels.masks import read_mask_levels
from ..io.labels.painted import EmptyMaskError, PaintedMask, read_painted_mask

COVERED = 254
"""The value in a uint8 mask of a pixel that an object covers wholly. A lower one is a share of that."""
UNLABELLED = 255
"""The value in a uint8 mask of a pixel whose truth is not known."""


class LabelledClip(NamedTuple):
    """A clip and its labels.

    Attributes:
        frames: `(H, W, 3)` uint8.
        masks: `(H, W)` for the frames that have one, by frame number.
        stride: that at which the model would analyse it, if that has been measured.
        is_partial: whether things may move in it that the masks leave out.
    """

    name: str
    frames: list[np.ndarray]
    masks: dict[int, np.ndarray]
    stride: int = 1
    is_partial: bool = False


def downscale(image: np.ndarray, short_side: int, interpolation: int) -> np.ndarray:
    """Return `image` with a short side of at most `short_side`."""
    scale = short_side / min(image.shape[:2])
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=interpolation) if scale < 1 else image


def read_frames(video: Path, short_side: int, most: int | None = None) -> list[np.ndarray]:
    """Return all `(H, W, 3)` frames, or the first `most`, with a short side of at most `short_side`."""
    images = (frame.permute(1, 2, 0).contiguous().numpy() for _, frame in islice(open_source(video).frames(), most))
    return [downscale(image, short_side, cv2.INTER_AREA) for image in images]


def read_label(path: Path, frame: np.ndarray) -> np.ndarray:
    """Return the `(H, W)` mask that a picture gives for a `(3, H, W)` frame. It is read as a painted hint is."""
    try:
        painting = read_painted_mask(path, expects_void=True)
    except EmptyMaskError:  # Nothing is to be found in this frame.
        painting = PaintedMask(path, np.zeros_like(read_mask_levels(path)))
    if painting.ids.shape != frame.shape[1:]:
        sizes = ["{1} x {0}".format(*shape) for shape in (painting.ids.shape, frame.shape[1:])]
        raise FileError(f"{path}: the mask is {sizes[0]}, but its frame is {sizes[1]}")
    ids = painting.ids if painting.possible_frame is None else painting.compare_with_frame(frame)
    return np.where(ids < 0, UNLABELLED, COVERED * (ids > 0)).astype(np.uint8)


def _label_paths(masks: Path, by_number: bool) -> dict[str, Path]:
    """Return the pictures in `masks` by their folded stems, or `by_number` without leading zeros."""
    labels: dict[str, Path] = {}
    for stem, path in images_by_stem(masks).items():
        name = str(int(stem)) if by_number and stem.isdecimal() else fold_name(stem)
        if (other := labels.setdefault(name, path)) != path:
            raise FileError(f"{path}: is for the same frame as {other.name}; keep one of them")
    return labels


def read_clip(video: Path, masks: Path, short_side: int, context: int) -> LabelledClip:
    """Read the labelled frames, and `context` frames on each side of each, with a short side of up to `short_side`."""
    source, by_number = open_source(video), not video.is_dir()
    paths = _label_paths(masks, by_number)
    frames: list[np.ndarray] = []
    labels: dict[int, np.ndarray] = {}
    unlabelled_run = context  # The frames since the last labelled one.
    for stamp, frame in source.frames():
        frames.append(downscale(frame.permute(1, 2, 0).contiguous().numpy(), short_side, cv2.INTER_AREA))
        path = paths.pop(str(source.frame_index(stamp)) if by_number else fold_name(stamp.name), None)
        unlabelled_run = unlabelled_run + 1 if path is None else 0
        if path is not None:
            labels[len(frames) - 1] = downscale(read_label(path, frame.numpy()), short_side, cv2.INTER_NEAREST_EXACT)
        elif unlabelled_run > context and not paths:
            break
        elif unlabelled_run > 2 * context:
            del frames[-context - 1]
    if paths:
        raise FileError(f"{next(iter(paths.values()))}: {video.name} has no frame of this name or number")
    return LabelledClip(masks.name, frames, labels)


def _namesakes(masks: Path, videos: Path) -> list[Path]:
    """Return the entries of `videos` that have the name of the folder `masks`."""
    entries = visible_entries(videos) if videos.is_dir() else []
    return [path for path in entries if fold_name(path.name if path.is_dir() else path.stem) == fold_name(masks.name)]


def _find_video(masks: Path, videos: Path) -> Path:
    """Return the clip in `videos` that has the name of the folder `masks`. Subtitles and the like may lie beside it."""
    if not (named := _namesakes(masks, videos)):
        raise FileError(f"{masks}: there is no {videos / masks.name}.* for these masks")
    clips = list(filter(is_footage, named)) if len(named) > 1 else named
    if len(clips) > 1:
        raise FileError(f"{masks}: could be for {clips[0].name} or for {clips[1].name}; keep one of them in {videos}")
    return (clips or named)[0]


def read_set(folder: Path, short_side: int = 480, context: int = 48) -> list[LabelledClip]:
    """Read every clip of `folder` that has masks."""
    entries = visible_entries(folder / "masks") if (folder / "masks").is_dir() else []
    labelled = sorted(path for path in entries if path.is_dir() and image_files(path))
    for path in entries:
        if path.is_dir() and path not in labelled and visible_entries(path) and _namesakes(path, folder / "videos"):
            raise FileError(f"{path}: holds no pictures; save its labels in an image format, such as PNG")
    if not labelled:
        raise FileError(f"{folder}: no labels; expected videos/NAME.* and masks/NAME/00000.png")
    videos = [_find_video(masks, folder / "videos") for masks in labelled]
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda video, masks: read_clip(video, masks, short_side, context), videos, labelled))
