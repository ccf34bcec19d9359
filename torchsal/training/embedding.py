"""Fit the superpixels' embedding through the saliency transfer: python -m torchsal.training.embedding DATA

Patterns from a few frames of a clip vote on all of those, by features and topology alone. The true labels are those
of all that moves, or of one object among several, so that the embedding must tell objects from each other too.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from ..fusion.embedding import SuperpixelEmbedding
from ..fusion.weights import EMBEDDING_FILE, save_weights
from ..longterm.model import LongTermSaliency
from ..longterm.overrides import Overrides
from ..longterm.resemblance import Resemblance
from ..vision.scene import Scene
from .arguments import fit_parser
from .datasets import ClipSets, pick_clip, read_sets
from .losses import decode_masks
from .objects.generator import ObjectSceneGenerator
from .optimiser import initialise_weights, run_steps
from .scenes.assets import AssetLibrary
from .scenes.encounters import ENCOUNTERS
from .scenes.generator import SceneGenerator
from .scenes.rng import Rng
from .scenes.streets.street import STREET_SCENES

CLIPS = 400  # How many clips are generated.
STEPS, RATE, CLIPS_A_STEP = 1500, 0.01, 4  # The steps of the fit, its learning rate, and its batch.
LENGTH, KEPT_EVERY = 13, 4  # The frames of a clip, and the distance between those that the fit keeps.
SIZE_ODDS = {(240, 428): 0.5, (240, 320): 0.25, (180, 320): 0.25}
CROWD_SHARE = 0.45  # The share of the clips that show several objects, of which one is labelled.


class EmbeddedClip(NamedTuple):
    """A few frames of one clip: a `scene` without its pictures, the embedding's inputs, and `(1, T, N)` truth."""

    scene: Scene
    pooled: Tensor
    colours: Tensor
    labels: Tensor
    is_known: Tensor


def generate_clip(rng: Rng, sets: ClipSets, library: AssetLibrary) -> tuple[Tensor, Tensor]:
    """Return `(T, 3, H, W)` uint8 frames, and `(T, 2, H, W)` in [0, 1]: the truth, and where it is known."""
    size, times = rng.pick_key(SIZE_ODDS), np.arange(LENGTH, dtype=float) * rng.pick([1, 2, 3])
    if rng.chance(CROWD_SHARE):
        generator = ObjectSceneGenerator(rng, library, size, times)
        frames, _ = generator.record(*generator.object_scene(rng.pick([*STREET_SCENES, *ENCOUNTERS])), 0.6)
        bodies = generator.labels.bodies
        areas = np.bincount(bodies.flatten(), minlength=2)[1:] + 1e-3
        truth = torch.from_numpy(bodies == rng.pick(range(1, len(areas) + 1), areas.tolist())).float()
        known = torch.ones_like(truth)
    else:
        source = pick_clip(rng, sets)
        frames, masks = SceneGenerator(rng, library, size, times).generate(source)
        truth, known = decode_masks(torch.from_numpy(masks))
    return torch.from_numpy(frames).permute(0, 3, 1, 2).contiguous(), torch.stack([truth, known], 1)


@torch.no_grad()
def make_example(model: LongTermSaliency, frames: Tensor, truth: Tensor) -> EmbeddedClip:
    """Run the model up to its first round on what `generate_clip` returns."""
    measured = model.measure(model.prepare(frames[None]), Overrides(None, None, None), None)
    planes, _ = model.first_pass_cues(measured, model.diffuse(measured), None, None)
    scene = measured.scene
    pooled = SuperpixelEmbedding().pool(scene, model.fusion.first(scene, planes).state)
    labels, known = model.pool(truth[None], scene).unbind(3)
    no_picture = scene.partners[..., :0]
    pictures = dict.fromkeys(["frames", "half_frames", "labels", "half_labels", "flow"], no_picture)
    scene = scene._replace(**pictures, motion=scene.motion._replace(mismatch=no_picture))  # type: ignore[arg-type]
    example = EmbeddedClip(scene, pooled, measured.features, labels, known > 0.5)
    return tree_map_only(Tensor, lambda field: field[:, ::KEPT_EVERY].clone(), example)


def make_examples(data: Path, count: int, device: torch.device) -> list[EmbeddedClip]:
    """Return those of `count` generated clips that show an object. The held-out clips are not used."""
    sets, model = read_sets(data), LongTermSaliency().to(device)
    library = AssetLibrary(list(sets.values()))
    clips = (generate_clip(Rng(13, number), sets, library) for number in range(count))
    examples = (make_example(model, frames.to(device), truth.to(device)) for frames, truth in clips)
    return [example for example in examples if (example.labels * example.is_known).amax() > 0.5]


def transfer_loss(embedding: SuperpixelEmbedding, voting: Resemblance, example: EmbeddedClip) -> Tensor:
    """Return the cross entropy of the votes, in which the object and the background count alike."""
    scene, pooled, colours, labels, is_known = example
    votes = voting(scene, embedding.embed(pooled, colours), labels)
    weights = torch.stack([labels, 1 - labels]) * scene.regions.areas * is_known
    losses = -(torch.stack([votes, 1 - votes]) + 1e-3).log()
    return ((losses * weights).sum([1, 2, 3]) / (weights.sum([1, 2, 3]) + 1e-3)).mean()


def fit_embedding(examples: list[EmbeddedClip], steps: int) -> SuperpixelEmbedding:
    embedding, generator, device = SuperpixelEmbedding(), torch.Generator().manual_seed(0), examples[0].labels.device
    initialise_weights(embedding, generator)
    voting = Resemblance().to(device)

    def next_loss() -> Tensor:
        chosen = torch.randint(len(examples), [CLIPS_A_STEP], generator=generator).tolist()
        return torch.stack([transfer_loss(embedding, voting, examples[index]) for index in chosen]).mean()

    run_steps(embedding.to(device), next_loss, steps, RATE)
    return embedding


def main(arguments: list[str] | None = None) -> None:
    parser = fit_parser(__doc__, EMBEDDING_FILE)
    options = parser.parse_args(arguments)
    clips, steps = (max(round(options.effort * count), 1) for count in (CLIPS, STEPS))
    save_weights(fit_embedding(make_examples(options.data, clips, options.device), steps), options.output)


if __name__ == "__main__":
    main()
