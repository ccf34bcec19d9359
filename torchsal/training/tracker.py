"""Fit the tracker's network: python -m torchsal.training.tracker DATA

The network reads its own last answer and a plate that was made from its answers. So it is fitted while it runs: many
clips are under way at once, and each step takes a few of them one frame on.

It is first fitted without a third of the clips, on which those weights can be scored, and then goes on with all.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..online.belief import WEIGHTS_FILE, BeliefFilter, BeliefNetwork, BeliefState
from ..online.map_weights import compactness_weights, weighted_sum
from ..online.observer import Observation, Observer, to_flow_grid
from ..online.tracker import KeyObjectTracker
from ..vision.frame_pairs import MIN_DISPLACEMENT, max_displacement
from .datasets import ClipSets, read_sets
from .losses import decode_masks, mask_loss, stray_loss
from .optimiser import Muon, initialise_weights, learning_rate
from .scenes.actors import OFF_SCREEN, Actor
from .scenes.assets import AssetLibrary
from .scenes.camera import Camera
from .scenes.generator import SceneGenerator, pick_source
from .scenes.rng import Rng

SET_SHARES = {"davis-train": 0.5, "fixed-camera": 0.08, "restless-ground": 0.04}
"""The share of the generated clips that are augmented from each set. The rest are composed."""
SIZES = {(240, 428): 0.6, (180, 320): 0.22, (96, 160): 0.18}  # The odds of each height and width of a step's frames.
LENGTHS = (20, 40, 64)  # The numbers of frames that a clip may have.
STEP_FRAMES = 8  # The number of frames in a step, each from another clip.
CLIPS_PLAYING = 40  # The number of clips of each size that are under way at once.
CLIPS_CACHED = 40  # The number of clips of each size that are kept to be played again.
NEW_CLIP_CHANCE = 0.2  # The chance that a playback takes a new clip, and not a cached one.
CORRUPTION_CHANCE = 0.3  # The chance that one clip's belief is corrupted before a step.
RESTART_CHANCE = 0.3  # The chance that one clip's belief is reset before a step. First frames are hard, and else rare.


@dataclass
class ObservedClip:
    """What the tracker measures in a clip, in half precision.

    Attributes:
        first: the first image.
        observations: of each later frame.
        fused: the saliency of each later frame.
        labels: `(T - 1, 2, h, w)` the truth, and where it is known.
    """

    first: Tensor
    observations: Observation
    fused: Tensor
    labels: Tensor

    def inputs(self, frame: int) -> list[Tensor]:
        """Return a frame's fields of `Observation`, then its saliency and its labels."""
        return [field[frame] for field in (*self.observations, self.fused, self.labels)]

    def start_state(self, belief: BeliefFilter, frame: int) -> BeliefState:
        """Return the belief of a tracker that starts with the image before the observation `frame`."""
        return belief.start((self.observations.image[frame - 1, None] if frame else self.first).float())


@dataclass
class Playback:
    """A `clip` under way: its next `frame`, and the belief before that."""

    clip: ObservedClip
    frame: int
    state: BeliefState


def changed_frames(frames: Tensor) -> list[int]:
    """Return the frames that a tracker takes in: the first, each that has changed, and a few after those."""
    small, taken, until = F.avg_pool2d(to_flow_grid(frames), 2), [0], 0
    for number in range(1, len(frames)):
        if max_displacement(small[number, None], small[taken[-1], None, None]) >= MIN_DISPLACEMENT:
            until = number + KeyObjectTracker.SETTLING_FRAMES
        if number <= until:
            taken.append(number)
    return taken


class VanishingSceneGenerator(SceneGenerator):
    """Some objects are gone from one frame to the next, as when they pass behind something."""

    def passers_by(self, count: int, camera: Camera, disparity: float) -> list[Actor]:
        actors = super().passers_by(count, camera, disparity)
        for actor in actors:
            if self.rng.chance(0.3):
                actor.positions[3 + self.rng.integer(self.window - 3) :] = OFF_SCREEN
        return actors


class ClipCache:
    """Generates and observes clips of one `size`, and keeps the latest."""

    def __init__(self, sets: ClipSets, library: AssetLibrary, size: tuple[int, int], rng: Rng) -> None:
        self.sets, self.shares = list(sets.values()), [SET_SHARES[name] for name in sets]
        self.library, self.size, self.rng, self.observer = library, size, rng, Observer()
        self.clips: list[ObservedClip] = []

    def generate(self) -> ObservedClip:
        taken: list[int] = []
        while len(taken) < 4:
            length, source = self.rng.pick(LENGTHS), pick_source(self.rng, self.sets, self.shares)
            generator = VanishingSceneGenerator(self.rng, self.library, self.size, np.arange(float(length)))
            images, masks = map(torch.from_numpy, generator.generate(source))
            frames = images.permute(0, 3, 1, 2).contiguous() / 255
            taken = changed_frames(frames)
        frames, masks = frames[taken], masks[taken[1:]]
        parts = [self.observer(*pair) for pair in zip(frames[1:].split(4), frames[:-1].split(4), strict=True)]
        observations = Observation(*map(torch.cat, zip(*parts, strict=True)))
        fused = weighted_sum(observations.refined, compactness_weights(observations.refined))
        labels = F.avg_pool2d(torch.stack(decode_masks(masks), 1), 2)
        observations = Observation(*(field.half() for field in observations))
        return ObservedClip(to_flow_grid(frames[:1]).half(), observations, fused.half(), labels.half())

    def play(self, belief: BeliefFilter) -> Playback:
        """Start a clip at its first frame, or at a later one, which gives another plate."""
        if len(self.clips) < 2 * STEP_FRAMES or self.rng.chance(NEW_CLIP_CHANCE):
            self.clips = [self.generate(), *self.clips][:CLIPS_CACHED]
            clip = self.clips[0]
        else:
            clip = self.rng.pick(self.clips)
        start = self.rng.integer(len(clip.fused) // 2) if self.rng.chance(0.5) else 0
        return Playback(clip, start, clip.start_state(belief, start))


def corrupt_belief(playback: Playback, other: Playback, rng: Rng) -> None:
    """Add the `other` clip's objects to a belief, or put them in its place, so that the network learns to recover."""
    objects, other_objects = playback.state.maps[:, 0], other.state.maps[:, 0]
    objects.copy_(torch.maximum(objects, other_objects) if rng.chance(0.6) else other_objects)


def advance(belief: BeliefFilter, playbacks: list[Playback]) -> Tensor:
    """Take each of the `playbacks` one frame on, and return the loss there."""
    rows = [playback.clip.inputs(playback.frame) for playback in playbacks]
    *observations, fused, labels = (torch.stack(field).float() for field in zip(*rows, strict=True))
    state = BeliefState(*map(torch.cat, zip(*(playback.state for playback in playbacks), strict=True)))
    state, logits = belief(state, Observation(*observations), fused)
    for row, playback in enumerate(playbacks):
        playback.frame += 1
        playback.state = BeliefState(*(field[row, None].clone() for field in state))
    has_moved = state.maps[:, 0].flatten(1).any(1)
    # Until something has moved the answer is nothing, and to ask for more would teach it to guess.
    truth, known = (labels * has_moved.view(-1, 1, 1, 1)).unbind(1)
    known = torch.maximum(known, labels[:, 1] * (labels[:, 0] == 0))
    return mask_loss(logits[:, 0], truth, known, 2.0) + stray_loss(logits[:, 0], truth, known, 8)


def fit_network(network: BeliefNetwork, sets: ClipSets, steps: int, rate: float, seed: int, output: Path) -> None:
    """Fit `network`, and write it to `output` now and then and at the end."""
    initialise_weights(network, torch.Generator().manual_seed(seed))
    belief = BeliefFilter(network, prior=0.0)  # It would learn to cancel a prior.
    optimiser, rng = Muon(network), Rng(seed, 0)
    library = AssetLibrary(list(sets.values()))
    caches = [ClipCache(sets, library, size, rng) for size in SIZES]
    groups = [(cache, [cache.play(belief) for _ in range(CLIPS_PLAYING)]) for cache in caches]
    losses = []
    for step in range(1, steps + 1):
        cache, playbacks = rng.pick(groups, list(SIZES.values()))
        chosen = rng.generator.permutation(CLIPS_PLAYING)[:STEP_FRAMES].tolist()
        if rng.chance(CORRUPTION_CHANCE):
            corrupt_belief(playbacks[chosen[0]], playbacks[chosen[1]], rng)
        if (last := playbacks[chosen[-1]]).frame and rng.chance(RESTART_CHANCE):
            last.state = last.clip.start_state(belief, last.frame)
        loss = advance(belief, [playbacks[number] for number in chosen])
        optimiser.descend(loss, learning_rate(rate, step - 1, steps))
        losses.append(loss.item())
        for number in chosen:
            if playbacks[number].frame == len(playbacks[number].clip.fused):
                playbacks[number] = cache.play(belief)
        if step % 500 == 0 or step == steps:
            print(f"step {step} of {steps}: loss {np.mean(losses[-500:]):.3f}", flush=True)
            torch.save({name: values.half() for name, values in network.state_dict().items()}, output)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"holds the sets {', '.join(SET_SHARES)}")
    parser.add_argument("--output", type=Path, default=WEIGHTS_FILE)
    parser.add_argument("--held-out", type=Path, default=Path("out/held-out/tracker.pt"), help="the first fit's file")
    parser.add_argument("--start", type=Path, help="weights to go on from")
    parser.add_argument("--steps", type=int, default=16000, help="of the first fit. The second takes a fifth as many.")
    parser.add_argument("--rate", type=float, default=0.008)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    network = BeliefNetwork()
    if options.start:
        network.load_state_dict(torch.load(options.start, weights_only=True))
    first_sets, held_out = (read_sets(options.data, held_out, SET_SHARES) for held_out in (False, True))
    sets = {name: first_sets.get(name, []) + held_out.get(name, []) for name in first_sets | held_out}
    options.held_out.parent.mkdir(parents=True, exist_ok=True)
    fit_network(network, first_sets, options.steps, options.rate, options.seed, options.held_out)
    fit_network(network, sets, options.steps // 5, options.rate / 2, options.seed + 1, options.output)


if __name__ == "__main__":
    main()
