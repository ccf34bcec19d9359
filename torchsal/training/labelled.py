"""Labelled clips on disk: `videos/NAME.*` and `masks/NAME/*.png`, of which some frames may have none."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ..fusion.fitting import COVERED, UNLABELLED
from ..io import FileError, open_source
from ..io.masks import read_ids


class LabelledClip(NamedTuple):
    """A clip's `(H, W, 3)` uint8 `frames`, and the `(H, W)` `masks` of those that have one, by frame number."""

    name: str
    frames: list[np.ndarray]
    masks: dict[int, np.ndarray]


def shrunk(image: np.ndarray, short_side: int, interpolation: int) -> np.ndarray:
    scale = short_side / min(image.shape[:2])
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=interpolation) if scale < 1 else image


def read_clip(video: Path, masks: Path, short_side: int, reach: int) -> LabelledClip:
    """Read the frames within `reach` of a labelled one, at up to `short_side`."""
    source = open_source(video)
    paths = {path.stem: path for path in sorted(masks.glob("*.png"))}
    by_number = {int(stem): stem for stem in paths if stem.isdecimal()}
    frames: list[np.ndarray] = []
    found: dict[int, np.ndarray] = {}
    since = reach  # Frames since the last labelled one.
    for number, (stamp, frame) in enumerate(source.frames()):
        frames.append(shrunk(frame.permute(1, 2, 0).contiguous().numpy(), short_side, cv2.INTER_AREA))
        path = paths.pop(stamp.name if video.is_dir() else by_number.get(number, ""), None)
        since = since + 1 if path is None else 0
        if path is not None:
            ids = read_ids(path)
            if ids.shape != frame.shape[1:]:
                sizes = ["{1} x {0}".format(*shape) for shape in (ids.shape, frame.shape[1:])]
                raise FileError(f"{path}: the mask is {sizes[0]}, but its frame is {sizes[1]}")
            mask = np.where(ids < 0, UNLABELLED, COVERED * (ids > 0)).astype(np.uint8)
            found[len(frames) - 1] = shrunk(mask, short_side, cv2.INTER_NEAREST_EXACT)
        elif since > reach and not paths:
            break
        elif since > 2 * reach:
            del frames[-reach - 1]
    if paths:
        raise FileError(f"{next(iter(paths.values()))}: {video.name} has no frame of this name or number")
    return LabelledClip(masks.name, frames, found)


def read_set(folder: Path, short_side: int = 480, reach: int = 48) -> list[LabelledClip]:
    """Read every clip of `folder` that has masks."""
    labelled = sorted(path for path in (folder / "masks").glob("*") if any(path.glob("*.png")))
    if not labelled:
        raise FileError(f"{folder}: no labels; expected videos/NAME.* and masks/NAME/00000.png")
    videos = {path.name if path.is_dir() else path.stem: path for path in sorted((folder / "videos").glob("*"))}
    for masks in labelled:
        if masks.name not in videos:
            raise FileError(f"{masks}: there is no {folder / 'videos' / masks.name}.* for these masks")
    with ThreadPoolExecutor() as pool:
        return list(pool.map(lambda masks: read_clip(videos[masks.name], masks, short_side, reach), labelled))
