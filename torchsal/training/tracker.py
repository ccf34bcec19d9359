"""Fit the tracker's network: python -m torchsal.training.tracker DATA

The network reads its own last answer and a plate that was made from its answers. So it is fitted while it runs: many
clips are under way at once, and each step takes a few of them one frame on.

It is first fitted without a third of the clips, on which those weights can be scored, and then goes on with all.
"""

import argparse
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..fusion.fitting import COVERED, UNLABELLED, FitSchedule, randomise
from ..fusion.losses import mask_loss, stray_loss
from ..fusion.optimiser import Muon
from ..online.belief import WEIGHTS, BeliefFilter, BeliefNetwork, BeliefState
from ..online.observer import Observation, Observer, half_size
from ..online.tracker import KeyObjectTracker
from ..online.weights import compactness_weights, weighted
from ..vision.frame_pairs import ENOUGH, activity
from .fusion import Sets, read_sets, split
from .labelled import LabelledClip
from .scenes.actors import Actor
from .scenes.assets import Library
from .scenes.camera import Camera
from .scenes.generator import SceneGenerator
from .scenes.rng import Rng

SHARES = {"davis-train": 0.5, "fixed-camera": 0.08, "restless-ground": 0.04}  # Of all clips, for their retakes.
SIZES = {(240, 428): 0.6, (180, 320): 0.22, (96, 160): 0.18}
LENGTHS = (20, 40, 64)
FRAMES = 8  # In a step.
LANES = 40  # The clips of each size that are under way.
KEPT = 40  # The clips of each size that are held to be played again,
FRESH = 0.2  # and the share of the plays that take a new one.
MISLED = 0.3  # The share of the steps before which one clip's belief is spoilt,
RESTARTED = 0.3  # and before which one starts anew. A first pair of frames is the hardest, and would be rare.


@dataclass
class Take:
    """A clip's `first` image, and for each later frame what is `seen`, the `fused` map, and `labels`: the truth and
    where that is known. All are in half precision."""

    first: Tensor
    seen: Observation
    fused: Tensor
    labels: Tensor


@dataclass
class Playback:
    """A `take` that has come to `frame`."""

    take: Take
    frame: int
    state: BeliefState


def changed_frames(frames: Tensor) -> list[int]:
    """Return the frames that a tracker takes in: the first, each that has changed, and a few after those."""
    small, taken, until = F.avg_pool2d(half_size(frames), 2), [0], 0
    for number in range(1, len(frames)):
        if activity(small[number, None], small[taken[-1], None, None]) >= ENOUGH:
            until = number + KeyObjectTracker.SETTLING
        if number <= until:
            taken.append(number)
    return taken


class VanishingDirector(SceneGenerator):
    """Some objects are gone from one frame to the next, as when they pass behind something."""

    def passers_by(self, count: int, camera: Camera, nearness: float) -> list[Actor]:
        actors = super().passers_by(count, camera, nearness)
        for actor in actors:
            if self.rng.chance(0.3):
                actor.places[3 + self.rng.below(self.shown - 3) :] = 1e5
        return actors


class Studio:
    """Renders and observes clips of one `size`, and keeps the latest."""

    def __init__(self, sets: Sets, library: Library, size: tuple[int, int], rng: Rng) -> None:
        self.sources: list[Sequence[LabelledClip | None]] = [*sets.values(), [None]]
        self.shares = [*(SHARES[name] for name in sets), 1 - sum(SHARES[name] for name in sets)]
        self.library, self.size, self.rng, self.observer = library, size, rng, Observer()
        self.takes: list[Take] = []

    def film(self) -> Take:
        taken: list[int] = []
        while len(taken) < 4:
            length, clip = self.rng.pick(LENGTHS), self.rng.pick(self.rng.pick(self.sources, self.shares))
            director = VanishingDirector(self.rng, self.library, self.size, np.arange(length, dtype=float), length)
            pictures, masks = map(torch.from_numpy, director.film(clip))
            frames = pictures.permute(0, 3, 1, 2).contiguous() / 255
            taken = changed_frames(frames)
        frames, masks = frames[taken], masks[taken[1:], None]
        parts = [self.observer(*pair) for pair in zip(frames[1:].split(4), frames[:-1].split(4), strict=True)]
        seen = Observation(*map(torch.cat, zip(*parts, strict=True)))
        fused = weighted(seen.refined, compactness_weights(seen.refined))
        known = masks != UNLABELLED
        labels = F.avg_pool2d(torch.cat([masks * known / COVERED, known], 1), 2)
        halved = Observation(*(field.half() for field in seen))
        return Take(half_size(frames[:1]).half(), halved, fused.half(), labels.half())

    def lane(self, belief: BeliefFilter) -> Playback:
        """Start a clip at its first frame, or at a later one, which gives another plate."""
        if len(self.takes) < 2 * FRAMES or self.rng.chance(FRESH):
            self.takes = [self.film(), *self.takes][:KEPT]
            take = self.takes[0]
        else:
            take = self.rng.pick(self.takes)
        start = self.rng.below(len(take.fused) // 2) if self.rng.chance(0.5) else 0
        return Playback(take, start, belief.start((take.seen.image[start - 1, None] if start else take.first).float()))


def mislead(lane: Playback, other: Playback, rng: Rng) -> None:
    """Add the `other` clip's objects to a belief, or put them in its place, so that the network learns to recover."""
    own, foreign = lane.state.maps[:, 0], other.state.maps[:, 0]
    own.copy_(torch.maximum(own, foreign) if rng.chance(0.6) else foreign)


def advance(belief: BeliefFilter, lanes: list[Playback]) -> Tensor:
    """Take each of the `lanes` one frame on, and return the loss there."""
    rows = [[field[lane.frame] for field in (*lane.take.seen, lane.take.fused, lane.take.labels)] for lane in lanes]
    *seen, fused, labels = (torch.stack(field).float() for field in zip(*rows, strict=True))
    state = BeliefState(*map(torch.cat, zip(*(lane.state for lane in lanes), strict=True)))
    state, logits = belief(state, Observation(*seen), fused)
    for row, lane in enumerate(lanes):
        lane.frame, lane.state = lane.frame + 1, BeliefState(*(field[row, None].clone() for field in state))
    has_moved = state.maps[:, 0].flatten(1).any(1)
    # Until something has moved the answer is nothing, and to ask for more would teach it to guess.
    truth, known = (labels * has_moved.view(-1, 1, 1, 1)).unbind(1)
    known = torch.maximum(known, labels[:, 1] * (labels[:, 0] == 0))
    return mask_loss(logits[:, 0], truth, known, 2.0) + stray_loss(logits[:, 0], truth, known, 8)


def fit(network: BeliefNetwork, sets: Sets, steps: int, rate: float, seed: int, output: Path) -> None:
    """Fit `network`, and write it to `output` now and then and at the end."""
    randomise(network, torch.Generator().manual_seed(seed))
    belief = BeliefFilter(network.requires_grad_(), prior=0.0)  # It would learn to cancel a prior.
    optimiser, rng = Muon(network), Rng(seed, 0)
    library, schedule = Library(list(sets.values())), FitSchedule(steps, 1, FRAMES, 0, 0, rate)
    studios = [Studio(sets, library, size, rng) for size in SIZES]
    groups = [(studio, [studio.lane(belief) for _ in range(LANES)]) for studio in studios]
    losses = []
    for step in range(1, steps + 1):
        studio, lanes = rng.pick(groups, list(SIZES.values()))
        chosen = rng.generator.permutation(LANES)[:FRAMES].tolist()
        if rng.chance(MISLED):
            mislead(lanes[chosen[0]], lanes[chosen[1]], rng)
        if (last := lanes[chosen[-1]]).frame and rng.chance(RESTARTED):
            last.state = belief.start(last.take.seen.image[last.frame - 1, None].float())
        loss = advance(belief, [lanes[number] for number in chosen])
        network.zero_grad()
        loss.backward()
        optimiser.step(schedule.rate_at(step - 1))
        losses.append(loss.item())
        for number in chosen:
            if lanes[number].frame == len(lanes[number].take.fused):
                lanes[number] = studio.lane(belief)
        if step % 500 == 0 or step == steps:
            print(f"step {step} of {steps}: loss {np.mean(losses[-500:]):.3f}", flush=True)
            torch.save({name: values.half() for name, values in network.state_dict().items()}, output)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help=f"holds the sets {', '.join(SHARES)}.")
    parser.add_argument("--output", type=Path, default=WEIGHTS)
    parser.add_argument("--held-out", type=Path, default=Path("out/held-out/tracker.pt"), help="for the first fit")
    parser.add_argument("--start", type=Path, help="weights to go on from")
    parser.add_argument("--steps", type=int, default=16000, help="of the first fit. The second takes a fifth as many.")
    parser.add_argument("--rate", type=float, default=0.008)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args(arguments)
    network = BeliefNetwork()
    if options.start:
        network.load_state_dict(torch.load(options.start, weights_only=True))
    sets = read_sets(options.data)
    options.held_out.parent.mkdir(parents=True, exist_ok=True)
    fit(network, split(sets, held_out=False), options.steps, options.rate, options.seed, options.held_out)
    fit(network, sets, options.steps // 5, options.rate / 2, options.seed + 1, options.output)


if __name__ == "__main__":
    main()
