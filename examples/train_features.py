"""Train a small network to describe superpixels, through the transfer stage: python -m examples.train_features

Patterns from a clip's first frame carry its true labels to the later frames, which the loss compares with theirs.
Every third clip is held out. With --small it runs on rendered clips in seconds.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from bench.clips import Labelled, clips, parser
from torchsal import LongTermSaliency
from torchsal.longterm.patterns import Patterns, Targets
from torchsal.longterm.transfer import Transfer
from torchsal.ops import region_means
from torchsal.synthetic import render_clip
from torchsal.vision.scene import Scene


class Example(NamedTuple):
    scene: Scene
    labels: Tensor


def prepare(clip: Labelled) -> Example:
    every = slice(0, None, (len(clip.video) + 2) // 3)
    found = LongTermSaliency(short_side=120).to(clip.video.device).analyse(clip.video[every])
    truth = F.interpolate(clip.truth[every, None].float(), found.scene.frames.shape[2:], mode="area")
    return Example(found.scene, region_means(truth, found.scene.labels, found.scene.regions.areas.shape[1]))


def loss(network: nn.Module, example: Example) -> Tensor:
    scene, labels = example
    frames = scene.frames
    features = region_means(network(frames - 0.5), scene.labels, scene.regions.areas.shape[1])
    neighbours, contact = scene.neighbours
    rings = neighbours.masked_fill(contact == 0, -1).int()
    targets = Targets(features[1:], scene.regions.centres[1:], rings[1:], torch.ones_like(contact[1:]))
    described = torch.cat([features[0, :, None], features[0, neighbours[0, :, :3]]], 1)
    first = described, scene.regions.centres[0], labels[0, :, 0], scene.regions.areas[0]
    patterns = Patterns(*(part[::2].expand(len(frames) - 1, *part[::2].shape) for part in first))
    voted = Transfer().to(frames.device)(targets, patterns).saliency
    return F.binary_cross_entropy(voted.clamp(1e-4, 1 - 1e-4), labels[1:, :, 0].clamp(0, 1))


def main(arguments: list[str] | None = None) -> tuple[float, float]:
    options = parser(__doc__)
    options.add_argument("--small", action="store_true")
    given = options.parse_args(arguments)
    rendered = (render_clip(3, (48, 64), speed=0.08, seed=seed) for seed in range(3))
    small = (Labelled("", *(part.to(given.device) for part in clip)) for clip in rendered)
    data = [prepare(clip) for clip in (small if given.small else clips(given))]
    held_out, training = data[2::3], [example for index, example in enumerate(data) if index % 3 != 2]

    torch.manual_seed(0)
    network = nn.Sequential(nn.Conv2d(3, 16, 3, padding=1), nn.ReLU(), nn.Conv2d(16, 8, 3, padding=1)).to(given.device)
    optimiser = torch.optim.Adam(network.parameters(), lr=3e-3)

    def held_out_loss() -> float:
        with torch.no_grad():
            return sum(float(loss(network, example)) for example in held_out) / len(held_out)

    before = held_out_loss()
    for example in training * 10:
        optimiser.zero_grad()
        loss(network, example).backward()
        optimiser.step()
    after = held_out_loss()
    print(f"held-out loss: {before:.4f} before, {after:.4f} after")
    return before, after


if __name__ == "__main__":
    main()
