"""The training examples: rendered clips with the model's maps and flow. A batch depends on its number alone."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from ...longterm.model import LongTermSaliency
from ...longterm.planning import most_stride, strides_for_motion
from ...objects.detector import cell_flow
from ...objects.inputs import InputResampler
from ...vision.estimates import estimate_from_result
from ...vision.letterbox import full_frame
from ...vision.upsampling import result_from_saliency
from ..datasets import SETS
from ..fusion_loop import load_batches
from ..scenes.assets import AssetLibrary
from ..scenes.rng import Rng
from .batch_specs import BATCH_SPECS
from .generator import GeneratedClip, ObjectSceneGenerator, uneven_times
from .instance_clips import InstanceClip, extract_sprites, read_instance_clip

COMMON = "common"
"""Stands for the fold of the clips that every fit may use."""
FOLDS = {
    "a": ("pedestrians/", "streets/tud", "handheld/cars"),
    "b": (
        "streets/mot",
        "instances/",
        "handheld/marple",
        *(f"davis-train/{name}" for name in SETS["davis-train"].held_out.split()),
    ),
}
"""How the `SET/NAME` of each fold's clips begins. A fit on one fold is scored on the other. The rest are common."""
SET_ODDS = {"davis-train": 1, "streets": 1.5, "pedestrians": 1.2, "instances": 0.5, "handheld": 0.8, "fixed-camera": 0}
"""The sets that are read, and the odds of each as real footage. One without ids gives only cutouts and backgrounds."""
LEAST_ANALYSED = 6
"""A short clip gets the stride that a long one with its motion would, if that leaves this many frames to analyse."""
RenderedBatch = tuple[GeneratedClip, str, bool, bool]
"""Clips with a leading `B`, their fold, whether they are real, and whether their true masks replace the model's."""


class ExampleBatch(NamedTuple):
    """`B` clips of `T` frames.

    Attributes:
        frames: `(B, T, 3, H, W)` uint8.
        saliency: `(B, T, H, W)` uint8, from 0 to 255.
        flow: `(B, T, 4, h, w)` float16, as the detector takes it.
        camera: `(B, T, 2)` as in `DetectorInputs`.
        owners: `(B, T, h, w)` as in `GeneratedClip`.
        boxes: `(B, T, ., 4)` as in `GeneratedClip`.
        fold: the fold whose clips they are made from.
        is_real: whether they are augmented real footage, and not composed scenes.
    """

    frames: Tensor
    saliency: Tensor
    flow: Tensor
    camera: Tensor
    owners: Tensor
    boxes: Tensor
    fold: str
    is_real: bool


def find_fold(path: Path) -> str:
    """Return the fold of the video `SET/videos/NAME.*`."""
    return next((fold for fold, starts in FOLDS.items() if f"{path.parts[-3]}/{path.stem}".startswith(starts)), COMMON)


class ObjectDataset(Dataset[RenderedBatch]):
    """Renders batches from the sets in `data`. The masks that SAM 2 makes from boxes are kept in `mask_cache`."""

    FRAMES = 32  # A batch has as many clips as fit into this many frames, and at least one.

    def __init__(self, data: Path, mask_cache: Path) -> None:
        paths = [path for name in SET_ODDS for path in sorted((data / name / "videos").glob("*"))]
        self.clips = {path: read_instance_clip(path, mask_cache) for path in paths}
        self.libraries = {fold: self.build_library(fold) for fold in (COMMON, *FOLDS)}
        if not self.libraries[COMMON].clips:
            raise SystemExit(f"{data} holds no clips of {', '.join(SET_ODDS)}: see docs/training.md")

    def build_library(self, fold: str) -> AssetLibrary:
        """Return the backgrounds and cutouts from the common clips and those of `fold`."""
        allowed = {path: labelled for path, labelled in self.clips.items() if find_fold(path) in (COMMON, fold)}
        davis = [labelled.clip for path, labelled in allowed.items() if path.parts[-3] == "davis-train"]
        others = [labelled for path, labelled in allowed.items() if path.parts[-3] != "davis-train"]
        library = AssetLibrary([davis])
        library.clips += [labelled.clip for labelled in others]
        for sprites in map(extract_sprites, others):  # A clip with many objects is drawn as often as several clips.
            groups = min(-(-len(sprites) // 12), 8)
            library.cutouts += [sprites[group::groups] for group in range(groups)]
        return library

    def pick_real_clip(self, rng: Rng, fold: str) -> InstanceClip | None:
        """Return a random clip of `fold` that has ids, if there is one."""
        paths = [path for path in self.clips if find_fold(path) == fold and SET_ODDS[path.parts[-3]]]
        sets = [path.parts[-3] for path in paths]
        return self.clips[rng.pick(paths, [SET_ODDS[name] / sets.count(name) for name in sets])] if paths else None

    def __getitem__(self, number: int) -> RenderedBatch:
        rng, spec = Rng(31, number), BATCH_SPECS[number % len(BATCH_SPECS)]
        size, length = rng.pick_key(spec.sizes), rng.pick_key(spec.lengths)
        fold = COMMON if rng.chance(spec.common) else rng.pick(list(FOLDS))
        is_real = rng.chance(spec.real[fold != COMMON]) and self.pick_real_clip(rng, fold) is not None
        clips = []
        for _ in range(max(self.FRAMES // length, 1)):
            generator = ObjectSceneGenerator(rng, self.libraries[fold], size, uneven_times(rng, length))
            real = self.pick_real_clip(rng, fold) if is_real else None
            clip = generator.compose(rng.pick_key(spec.kinds)) if real is None else generator.augment(real)
            clips.append(clip.tiled(spec.tiles))
        uses_true_masks = not is_real and rng.chance(spec.true_masks)
        return GeneratedClip(*map(np.stack, zip(*clips, strict=True))), fold, is_real, uses_true_masks


@torch.no_grad()
def run_model(model: LongTermSaliency, batch: RenderedBatch) -> ExampleBatch:
    """Return the clips with the model's maps and flow, on its device. This sets the model's stride."""
    clips, fold, is_real, uses_true_masks = batch
    frames, masks, owners, boxes = (torch.as_tensor(field, device=model.precision.device) for field in clips)
    frames, resampler = frames.permute(0, 1, 4, 2, 3).contiguous(), InputResampler().to(frames.device)
    with model.running():
        if uses_true_masks:
            results = (result_from_saliency(mask.float(), mask.new_ones(len(mask))) for mask in masks)
            estimates = list(map(estimate_from_result, results))
        else:
            model.stride = min(
                int(strides_for_motion(frames).min()), most_stride(frames.shape[1], None, LEAST_ANALYSED)
            )
            estimates = model.estimates(frames, False)
        rect = full_frame(frames)
        inputs = [resampler(estimates[index]._replace(frames=clip), rect, None) for index, clip in enumerate(frames)]
    saliency = torch.stack([(255 * clip.saliency).round().byte() for clip in inputs])
    flow = torch.stack([cell_flow(clip.flow, clip.camera).half() for clip in inputs])
    camera = torch.stack([clip.camera for clip in inputs])
    return ExampleBatch(frames, saliency, flow, camera, owners, boxes, fold, is_real)


def make_examples(data: Path, count: int, device: torch.device, work: Path) -> list[ExampleBatch]:
    """Return `count` batches. Those that the folder `work` has are read from there, and the others are added to it."""
    (work / "clips").mkdir(parents=True, exist_ok=True)
    files = [work / f"clips/{number:05}.pt" for number in range(count)]
    if missing := [number for number, file in enumerate(files) if not file.exists()]:
        model = LongTermSaliency().to(device)
        batches = load_batches(ObjectDataset(data, work / "outlines"), missing, device.type == "cuda")
        for number, batch in zip(missing, batches, strict=True):
            torch.save(tuple(run_model(model, batch)), work / "partial.pt")
            (work / "partial.pt").replace(files[number])
    return [ExampleBatch(*torch.load(file, device, weights_only=True, mmap=True)) for file in files]
