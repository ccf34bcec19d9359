"""The data sets that the shipped weights are fitted on, and the clips that are held out. See docs/training.md."""

from collections.abc import Iterable
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
import torch

from ..longterm.planning import strides_for_motion
from .labelled import LabelledClip, read_frames, read_set
from .model_labels import contrast_masks, outlined_masks, read_boxes, teacher_masks
from .scenes.generator import pick_source
from .scenes.rng import Rng

ClipSets = dict[str, list[LabelledClip]]
"""The clips of each data set, by its name."""


class DataSet(NamedTuple):
    """How a set is used.

    Attributes:
        share: that of the generated clips which are augmented from it. What all sets leave over is composed.
        held_out: the clips that no fit sees, not even as a cutout or a background. They are whole scenes.
        labels: what it has: `masks`, `boxes` of people, a loose box around a `speck`, or `none`.
        is_partial: whether things move in it that its labels leave out.
    """

    share: float
    held_out: str
    labels: Literal["masks", "boxes", "speck", "none"] = "masks"
    is_partial: bool = False


SETS = {
    "davis-train": DataSet(
        0.2, "bear boat bus dog-agility kite-walk lucia mallard-fly rhino scooter-gray swing", is_partial=True
    ),
    "fixed-camera": DataSet(0.045, "caviar2 ibmtest2"),
    "restless-ground": DataSet(0.045, "birds hockey surf"),
    "handheld": DataSet(0.045, "cars9 marple1 marple3 marple10 marple11"),
    "pedestrians": DataSet(0.012, "", "boxes"),
    "streets": DataSet(0.012, "tud-campus", "boxes"),
    "sky": DataSet(
        0.035,
        "ir-airplane-003 ir-bird-029 v-airplane-017 v-airplane-029 v-bird-017 v-bird-029 v-drone-029 "
        "v-helicopter-017 v-helicopter-029",
        "speck",
        is_partial=True,
    ),
    # The teacher misses bodies or cars in these, or marks shadows and scenery.
    "unlabelled": DataSet(
        0.12, "bolt-multi-size coffee doughkneading driving people skateboarder snowboarder", "none", is_partial=True
    ),
}
LABELS_FOLDER = Path("out/labels")  # Where the masks that a model makes are kept.
SHORT_SIDE = 480  # Larger frames are shrunk to this many pixels on their short side.
TAUGHT_FRAMES = 120  # The frames of an unlabelled clip that are used.


def label_clip(video: Path, labels: str, cache: Path) -> LabelledClip:
    """Read a clip that has these `labels` and no masks. Those are made once, and kept in the file `cache`."""
    frames = read_frames(video, SHORT_SIDE, TAUGHT_FRAMES if labels == "none" else None)
    if not cache.exists():
        if labels == "none":
            masks = teacher_masks(frames)
        else:
            masks = (contrast_masks if labels == "speck" else outlined_masks)(frames, read_boxes(video, frames))
        cache.parent.mkdir(parents=True, exist_ok=True)
        partial = cache.with_name("partial.npz")
        np.savez_compressed(partial, numbers=list(masks), masks=list(masks.values()))
        partial.replace(cache)
    with np.load(cache) as saved:
        return LabelledClip(video.stem, frames, dict(zip(saved["numbers"].tolist(), saved["masks"], strict=True)))


def usual_stride(clip: LabelledClip) -> int:
    """Return the stride at which the model would analyse the clip's first window."""
    frames = torch.from_numpy(np.stack(clip.frames[:64])).permute(0, 3, 1, 2)
    return int(strides_for_motion(frames[None])) if len(frames) > 2 else 1


def read_clips(folder: Path, held_out: bool) -> list[LabelledClip]:
    """Return the clips to fit on of one of the `SETS`, or those that are `held_out` and have masks of their own."""
    data_set = SETS[folder.name]

    def is_wanted(name: str) -> bool:
        return (name in data_set.held_out.split()) == held_out

    if data_set.labels == "masks":
        clips = [clip for clip in read_set(folder, SHORT_SIDE) if is_wanted(clip.name)]
    else:
        videos = sorted(folder.glob("*.*" if data_set.labels == "none" else "videos/*.*"))
        clips = [
            label_clip(video, data_set.labels, LABELS_FOLDER / folder.name / f"{video.stem}.npz")
            for video in videos
            if is_wanted(video.stem) and not held_out
        ]
    return [clip._replace(stride=usual_stride(clip), is_partial=data_set.is_partial) for clip in clips if clip.masks]


def read_sets(data: Path, held_out: bool = False, names: Iterable[str] = SETS) -> ClipSets:
    """Return `read_clips` of those sets of these `names` that `data` holds. A set with no such clips is left out."""
    folders = [data / name for name in names if (data / name).is_dir()]
    if not folders:
        raise SystemExit(f"{data} holds none of the sets {', '.join(names)}: see docs/training.md")
    return {folder.name: clips for folder in folders if (clips := read_clips(folder, held_out))}


def pick_clip(rng: Rng, sets: ClipSets) -> LabelledClip | None:
    """Return a clip to augment, from each set with the chance of its share, or else `None` for a composed scene."""
    return pick_source(rng, list(sets.values()), [SETS[name].share for name in sets])
