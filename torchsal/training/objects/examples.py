"""What the fits draw from: filmed clips as a model has seen them. Each batch follows from its number alone."""

import os
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from ...longterm.model import LongTermSaliency
from ...objects.detector import cell_flow
from ...objects.inputs import InputResampler
from ...vision.estimates import estimate_from_result, whole
from ...vision.output import result_of
from ..fusion import HELD_OUT
from ..scenes.assets import Library
from ..scenes.rng import Choice, Rng
from .filming import Filmed, ObjectSceneGenerator, uneven_times
from .footage import InstanceClip, lone_cutouts, read_tracked

COMMON = "common"
FOLDS = {
    "a": ("pedestrians/", "streets/tud", "handheld/cars"),
    "b": (
        "streets/mot",
        "instances/",
        "handheld/marple",
        *(f"davis-train/{name}" for name in HELD_OUT["davis-train"].split()),
    ),
}
"""How the `SET/NAME` of each fold's clips begins. A fit on one fold is scored on the other. The rest are common."""
RETAKES = {"davis-train": 1.0, "streets": 1.5, "pedestrians": 1.2, "instances": 0.5, "handheld": 0.8, "fixed-camera": 0}
"""The sets that are read, and the odds of a retake of each. Those without ids give only cutouts and backgrounds."""


class Examples(NamedTuple):
    """`B` clips of `T` frames.

    Attributes:
        frames: `(B, T, 3, H, W)` uint8.
        saliency: `(B, T, H, W)` uint8, from 0 to 255.
        flow: `(B, T, 4, h, w)` float16, as the detector takes it.
        camera: `(B, T, 2)` as in `DetectorInputs`.
        owners: as in `Filmed`, with a leading `B`.
        boxes: likewise.
        fold: the one whose clips they are made from.
        is_real: whether they are retakes.
    """

    frames: Tensor
    saliency: Tensor
    flow: Tensor
    camera: Tensor
    owners: Tensor
    boxes: Tensor
    fold: str
    is_real: bool


def fold_of(path: Path) -> str:
    """Return the fold of the video `SET/videos/NAME.*`."""
    return next((fold for fold, starts in FOLDS.items() if f"{path.parts[-3]}/{path.stem}".startswith(starts)), COMMON)


class Recipe(NamedTuple):
    """How a batch is made. Each table gives the odds of its choices.

    Attributes:
        kinds: of composed clips, as `ObjectSceneGenerator.compose` takes them.
        sizes: heights and widths.
        lengths: in frames.
        exact: the share of composed batches that get their true masks in place of the model's, as a user's may be.
        common: the share that use no fold's clips.
        retakes: the share of those that are real footage, and the same of the others.
    """

    kinds: dict[str, float]
    sizes: dict[tuple[int, int], float]
    lengths: dict[int, float]
    exact: float
    common: float = 0.7
    retakes: tuple[float, float] = (0, 0)


MIXED = Recipe(
    kinds={
        "crowd": 0.32,
        "traffic": 0.2,
        "meeting": 0.14,
        "comings_and_goings": 0.06,
        "procession": 0.09,
        "arena": 0.06,
        "lone": 0.13,
    },
    sizes={(240, 428): 0.5, (240, 320): 0.25, (180, 320): 0.15, (96, 160): 0.1},
    lengths={16: 0.27, 32: 0.35, 64: 0.26, 128: 0.12},
    exact=0.125,
    retakes=(0.08, 0.6),
)
LARGE = Recipe(
    kinds={"whole_things": 0.75, "close_up": 0.25},
    sizes={(240, 428): 0.7, (240, 320): 0.3},
    lengths={6: 0.8, 32: 0.2},
    exact=0.3,
)
"""Many short clips, from which the detector learns what must stay whole."""
LONG = Recipe(
    kinds={"procession": 0.4, "comings_and_goings": 0.3, "meeting": 0.25, "whole_things": 0.05},
    sizes={(96, 160): 0.7, (108, 192): 0.3},
    lengths={112: 1},
    exact=0.8,
)
"""Small, long clips, from which the association learns who comes back."""
PEOPLE = Recipe(
    kinds={"crowd": 0.9, "meeting": 0.1},
    sizes={(240, 428): 0.5, (240, 320): 0.5},
    lengths={16: 0.55, 32: 0.3, 64: 0.15},
    exact=0,
    common=0,
    retakes=(0, 0.45),
)
"""The folds' footage, and crowds of the people who are cut out of it."""
SWARMS = Recipe(
    kinds={"swarm": 0.6, "behind_posts": 0.4},
    sizes={(96, 160): 0.6, (180, 320): 0.4},
    lengths={16: 0.7, 48: 0.3},
    exact=0.7,
)
"""Small things that are close but apart, and large ones that are cut in two but whole."""
ROADS = Recipe(
    kinds={"oncoming": 0.55, "traffic": 0.2, "procession": 0.25},
    sizes={(108, 192): 0.5, (180, 320): 0.5},
    lengths={80: 1},
    exact=0.4,
)
"""Long clips in which what drives away does not come back."""
MEETINGS = Recipe(
    kinds={"meeting": 0.7, "comings_and_goings": 0.2, "behind_posts": 0.1},
    sizes={(96, 160): 0.75, (180, 320): 0.25},
    lengths={48: 1},
    exact=0.8,
)
"""A few things that hide one another, which the detector must still tell apart."""
SHADOWS = Recipe(
    kinds={"abreast": 0.8, "traffic": 0.2},
    sizes={(240, 320): 0.5, (180, 320): 0.5},
    lengths={12: 0.75, 32: 0.25},
    exact=0,
)
"""Things side by side, which their hard shadows join in the model's maps."""
SQUARES = Recipe(
    kinds={"square": 1},
    sizes={(108, 192): 0.4, (180, 240): 0.6},
    lengths={96: 1},
    exact=0,
    common=0.4,
)
"""Long clips of small people, from which the association learns who is who after they have stood together."""
RECIPES = (*[MIXED] * 7, *[LARGE, LONG, SQUARES] * 2, *[SHADOWS] * 5, *[PEOPLE, MEETINGS] * 3, SWARMS, ROADS)


class FilmedBatch(NamedTuple):
    """The `clips` have a leading `B`. See `Examples` and `Recipe` for the rest."""

    clips: Filmed
    fold: str
    is_real: bool
    is_exact: bool


class FilmedBatches(Dataset[FilmedBatch]):
    """Batches of at least about 32 frames, from the sets in `data`. See `read_tracked` for `outlines`."""

    FRAMES = 32

    def __init__(self, data: Path, outlines: Path) -> None:
        paths = [path for name in RETAKES for path in sorted((data / name / "videos").glob("*"))]
        self.clips = {path: read_tracked(path, outlines) for path in paths}
        self.libraries = {fold: self.library(fold) for fold in (COMMON, *FOLDS)}
        if not self.libraries[COMMON].clips:
            raise SystemExit(f"{data} holds no clips of {', '.join(RETAKES)}: see docs/training.md")

    def library(self, fold: str) -> Library:
        own = {path: tracked for path, tracked in self.clips.items() if fold_of(path) in (COMMON, fold)}
        library = Library([[tracked.clip for path, tracked in own.items() if path.parts[-3] == "davis-train"]])
        others = [tracked for path, tracked in own.items() if path.parts[-3] != "davis-train"]
        library.clips += [tracked.clip for tracked in others]
        for runs in map(lone_cutouts, others):  # A clip with many objects is drawn as often as several clips.
            shares = min(-(-len(runs) // 12), 8)
            library.cutouts += [runs[share::shares] for share in range(shares)]
        return library

    def real_clip(self, rng: Rng, fold: str) -> InstanceClip | None:
        paths = [path for path in self.clips if fold_of(path) == fold and RETAKES[path.parts[-3]]]
        sets = [path.parts[-3] for path in paths]
        return self.clips[rng.pick(paths, [RETAKES[name] / sets.count(name) for name in sets])] if paths else None

    def __getitem__(self, number: int) -> FilmedBatch:
        rng, recipe = Rng(31, number), RECIPES[number % len(RECIPES)]

        def drawn(odds: dict[Choice, float]) -> Choice:
            return rng.pick(list(odds), list(odds.values()))

        size, length = drawn(recipe.sizes), drawn(recipe.lengths)
        fold = COMMON if rng.chance(recipe.common) else rng.pick(list(FOLDS))
        is_real = rng.chance(recipe.retakes[fold != COMMON]) and self.real_clip(rng, fold) is not None
        clips = []
        for _ in range(max(self.FRAMES // length, 1)):
            director = ObjectSceneGenerator(rng, self.libraries[fold], size, uneven_times(rng, length))
            real = self.real_clip(rng, fold) if is_real else None
            clips.append(director.compose(drawn(recipe.kinds)) if real is None else director.retake(real))
        is_exact = not is_real and rng.chance(recipe.exact)
        return FilmedBatch(Filmed(*map(np.stack, zip(*clips, strict=True))), fold, is_real, is_exact)


@torch.no_grad()
def as_seen(model: LongTermSaliency, batch: FilmedBatch) -> Examples:
    """Return the clips with the model's maps and flow."""
    filmed, fold, is_real, is_exact = batch
    frames, masks, owners, boxes = (torch.as_tensor(field, device=model.precision.device) for field in filmed)
    frames, screening = frames.permute(0, 1, 4, 2, 3).contiguous(), InputResampler().to(frames.device)
    with model.running():
        if is_exact:
            estimates = [estimate_from_result(result_of(mask.float(), mask.new_ones(len(mask)))) for mask in masks]
        else:
            estimates = model.estimates(frames, False)
        seen = [
            screening(estimate._replace(frames=clip), whole(clip.shape[2:]), None)
            for estimate, clip in zip(estimates, frames, strict=True)
        ]
    saliency = torch.stack([(255 * one.saliency).round().byte() for one in seen])
    flow = torch.stack([cell_flow(one.flow, one.camera).half() for one in seen])
    return Examples(frames, saliency, flow, torch.stack([one.camera for one in seen]), owners, boxes, fold, is_real)


def make_examples(data: Path, count: int, device: torch.device, work: Path) -> list[Examples]:
    """Return `count` batches. Those that the folder `work` has are read from there, and the others are added to it."""
    (work / "clips").mkdir(parents=True, exist_ok=True)
    files = [work / f"clips/{number:05}.pt" for number in range(count)]
    if missing := [number for number, file in enumerate(files) if not file.exists()]:
        model, workers = LongTermSaliency().to(device), (os.cpu_count() or 1) - 1 if device.type == "cuda" else 0
        cv2.setNumThreads(1)  # A forked worker would wait forever for OpenCV's threads, which it does not inherit.
        batches = DataLoader(FilmedBatches(data, work / "outlines"), None, sampler=missing, num_workers=workers)
        for number, batch in zip(missing, batches, strict=True):
            torch.save(tuple(as_seen(model, batch)), work / "partial.pt")
            (work / "partial.pt").replace(files[number])
    return [Examples(*torch.load(file, device, weights_only=True, mmap=True)) for file in files]
