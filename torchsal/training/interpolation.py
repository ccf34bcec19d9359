"""Fit the network that interpolates the maps of the frames in between: python -m torchsal.training.interpolation DATA

It learns to carry any maps faithfully, and not to find objects. So its references are the model's own maps, or true
masks, which stand for those of SAM 2. Its target is the same kind of map of the frame in between. The held-out clips
are never used. Examples are kept in the work folder, so the same command goes on after an interruption.
"""

from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..fusion.interpolation import FittedInterpolation
from ..fusion.weights import INTERPOLATION_FILE, save_weights
from ..longterm.model import LongTermSaliency
from ..ops import blur
from ..runtime.precision import has_fast_bfloat16
from ..vision.frames import ExposureGain
from ..vision.in_between import ReferenceFlow, frames_in_between
from .arguments import fit_parser
from .datasets import ClipSets, pick_clip, read_sets
from .losses import decode_masks, soft_iou
from .objects.generator import ObjectSceneGenerator
from .optimiser import initialise_weights, run_steps
from .scenes.actors import Actor
from .scenes.assets import AssetLibrary
from .scenes.backgrounds import Backdrop
from .scenes.encounters import ENCOUNTERS
from .scenes.figures import random_figure
from .scenes.generator import SceneGenerator
from .scenes.rng import Rng
from .scenes.streets.street import STREET_SCENES

Crops = dict[str, Tensor]
"""Square crops of the network's inputs, and of their `target`, in half precision."""

CLIPS = {"mixed": 1500, "small": 500}  # How many clips of each kind are generated. See `generate_clip`.
STEPS, RATE = 24_000, 0.006  # The steps of the fit, and its learning rate.
LENGTH = 13  # The frames of a clip.
SIZE_ODDS = {(240, 428): 0.35, (240, 320): 0.25, (180, 320): 0.2, (120, 208): 0.2}
STRIDE_ODDS = {2: 0.55, 3: 0.2, 4: 0.13, 6: 0.12}
CROWD_SHARE = 0.3  # The share of the clips that show crowds, traffic and encounters.
MODEL_SHARE = 0.6  # The share of the clips whose maps are the model's.
CROP, CROPS_A_FRAME, CROPS_A_STEP = 80, 4, 32  # A crop's side in pixels, and their numbers.
OUTLINE_REACH = 2  # The truth corrects the outline of the model's map by up to this many pixels.


class SmallObjectGenerator(SceneGenerator):
    """Composes scenes of specks such as birds and balls, which move by more than their size."""

    def populate(self, background: Backdrop, camera_kind: str, is_empty: bool) -> list[Actor]:
        rng, self.has_tiny_objects = self.rng, True
        sizes = [rng.log_uniform(4, 16) for _ in range(rng.pick([2, 4, 8]))]
        return [
            self.moving_actor(random_figure(rng, self.library, size), size, background.camera, 0.5) for size in sizes
        ]


def generate_clip(kind: str, rng: Rng, sets: ClipSets, library: AssetLibrary) -> tuple[Tensor, Tensor]:
    """Return `(T, 3, H, W)` frames in [0, 1], and their `(T, H, W)` uint8 masks. The `kind` "small" has only specks."""
    size, times = rng.pick_key(SIZE_ODDS), np.arange(LENGTH, dtype=float)
    if kind == "small":
        specks = SmallObjectGenerator(rng, library, size, times)
        frames, masks = specks.record(*specks.composed_scene(), 0.6)
    elif rng.chance(CROWD_SHARE):
        generator = ObjectSceneGenerator(rng, library, size, times)
        frames, masks = generator.record(*generator.object_scene(rng.pick([*STREET_SCENES, *ENCOUNTERS])), 0.6)
    else:
        source = pick_clip(rng, sets)
        frames, masks = SceneGenerator(rng, library, size, times).generate(source)
    return torch.from_numpy(frames).permute(0, 3, 1, 2).contiguous() / 255, torch.from_numpy(masks)


def maps_and_targets(rng: Rng, model: LongTermSaliency, frames: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
    """Return a clip's `(T, H, W)` maps, and what the network should give for each frame."""
    truth, known = decode_masks(masks)
    if known.all() and not rng.chance(MODEL_SHARE):
        soft = blur(truth[:, None])[:, 0]
        return ((soft - 0.5) * rng.uniform(8, 20)).sigmoid() if rng.chance(0.6) else soft, truth
    maps = model.analyse(frames).maps
    if maps.shape != truth.shape:  # The model took a dark border for bars.
        return truth, truth
    grown, shrunk = (sign * F.max_pool2d(sign * maps, 2 * OUTLINE_REACH + 1, 1, OUTLINE_REACH) for sign in (1, -1))
    return maps, torch.lerp(maps, truth.clamp(shrunk, grown), known)


def cut_crops(rng: Rng, inputs: Crops, target: Tensor) -> Crops:
    """Return crops of `n` frames: most where the `(n, H, W)` `target` is hard to get, and a few anywhere."""
    errors = (inputs["carried"].sigmoid() - target).abs()
    odds = F.avg_pool2d(errors[:, None], CROP // 2, 4, CROP // 4)[:, 0].sqrt() + 0.01
    planes, crops = inputs | {"target": target}, []
    for frame in range(len(target)):
        weights = odds[frame].flatten().double().numpy()
        for place in rng.generator.choice(len(weights), CROPS_A_FRAME, p=weights / weights.sum()):
            corner = np.array(divmod(place, odds.shape[2])) * 4 - CROP // 2
            top, left = corner.clip(0, np.array(target.shape[1:]) - CROP)
            scales = {name: target.shape[1] // values.shape[-2] for name, values in planes.items()}
            crops.append(
                {
                    name: planes[name][frame, ..., top // by : (top + CROP) // by, left // by : (left + CROP) // by]
                    for name, by in scales.items()
                }
            )
    return {name: torch.stack([crop[name] for crop in crops]).bfloat16() for name in planes}


@torch.no_grad()
def make_example(kind: str, number: int, sets: ClipSets, library: AssetLibrary, model: LongTermSaliency) -> Crops:
    """Return the crops of one clip, which depends on its `kind` and `number` alone."""
    rng, device = Rng(11, number), model.precision.device
    frames, masks = (values.to(device) for values in generate_clip(kind, rng, sets, library))
    maps, targets = maps_and_targets(rng, model, frames, masks)
    stride, count = rng.pick_key(STRIDE_ODDS), LENGTH - rng.chance(0.3)  # A shorter clip ends past its last reference.
    between, frames, maps = frames_in_between(count, stride, device), frames[None, :count], maps[None, :count:stride]
    gains, stage = ExposureGain().gains(frames), FittedInterpolation().to(device)
    motion = ReferenceFlow().to(device)(frames, gains, maps, between)
    everything = stage.gather(frames, maps, motion)
    inputs = {name: values.cpu() for name, values in stage.inputs(everything).items() if name != "ceiling"}
    return cut_crops(rng, inputs, targets[between.frames].cpu())


def make_examples(data: Path, effort: float, work: Path, device: torch.device) -> list[Crops]:
    """Return the crops of the share `effort` of the clips, and make those that `work` lacks."""
    clips = [(kind, number) for kind, count in CLIPS.items() for number in range(max(round(effort * count), 1))]
    paths = [work / f"{kind}-{number}.pt" for kind, number in clips]
    if not all(path.exists() for path in paths):
        sets, model = read_sets(data), LongTermSaliency().to(device)
        library = AssetLibrary(list(sets.values()))
        work.mkdir(parents=True, exist_ok=True)
        for clip, path in zip(clips, paths, strict=True):
            if not path.exists():
                torch.save(make_example(*clip, sets, library, model), partial := path.with_suffix(".part"))
                partial.replace(path)
    return [torch.load(path, mmap=True, weights_only=True) for path in paths]


def interpolation_loss(stage: FittedInterpolation, crops: Crops) -> Tensor:
    """Return the cross entropy, and a soft IoU loss, by which a small object counts as much as a large one."""
    device = crops["target"].device.type
    inputs = crops if has_fast_bfloat16(device) else {name: values.float() for name, values in crops.items()}
    with torch.autocast(device, torch.bfloat16, has_fast_bfloat16(device)):
        logits = stage.decide(inputs | {"carried": crops["carried"].float()})
    target = crops["target"].float()
    return 4 * F.binary_cross_entropy_with_logits(logits, target) + (1 - soft_iou(logits.sigmoid(), target, 8.0)).mean()


def fit_interpolation(examples: list[Crops], steps: int, device: torch.device) -> FittedInterpolation:
    stage, generator = FittedInterpolation(), torch.Generator().manual_seed(0)
    initialise_weights(stage, generator)
    rows = [(crops, row) for crops in examples for row in range(len(crops["target"]))]

    def next_loss() -> Tensor:
        chosen = [rows[index] for index in torch.randint(len(rows), [CROPS_A_STEP], generator=generator).tolist()]
        crops = {name: torch.stack([crops[name][row] for crops, row in chosen]).to(device) for name in examples[0]}
        return interpolation_loss(stage, crops)

    run_steps(stage.to(device), next_loss, steps, RATE)
    return stage


def main(arguments: list[str] | None = None) -> None:
    parser = fit_parser(__doc__, INTERPOLATION_FILE)
    parser.add_argument("--work", type=Path, default=Path("out/interpolation"), help="the folder for the examples")
    options = parser.parse_args(arguments)
    steps = max(round(options.effort * STEPS), 1)
    examples = make_examples(options.data, options.effort, options.work, options.device)
    save_weights(fit_interpolation(examples, steps, options.device), options.output)


if __name__ == "__main__":
    main()
