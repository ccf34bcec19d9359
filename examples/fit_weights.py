"""Spoil the method's weights and fit them back by gradient descent: python -m examples.fit_weights

Every third clip is held out. With --small it runs on rendered clips in seconds.
"""

import random
from collections.abc import Iterable
from operator import attrgetter
from typing import Any

import torch
from torch import nn
from torch.nn.utils import parametrize

from bench.clips import Labelled, clips, parser, print_table
from torchsal import LongTermSaliency
from torchsal.metrics import score_clip, summarize
from torchsal.synthetic import render_clip

BAD = {
    "low_level.centrality": 4.0,
    "low_level.enclosure": 1.5,
    "diffusion.colour": 3.0,
    "diffusion.space": 100.0,
    "learning.transfer.appearance": 2.0,
    "learning.transfer.topology": 30.0,
    "learning.transfer.spatial": 0.5,
    "learning.fusion.eta1": 0.9,
    "learning.fusion.eta2": 0.3,
}


class Scaled(nn.Module):
    """Learns a weight's logarithm, or a share's logit, so that one step size suits all and each stays in range."""

    def __init__(self, share: bool) -> None:
        super().__init__()
        self.forward, self.right_inverse = (torch.sigmoid, torch.logit) if share else (torch.exp, torch.log)


class Remembered(nn.Module):
    """Flow and superpixels do not depend on the weights, so each clip is measured once."""

    def __init__(self, front_end: nn.Module) -> None:
        super().__init__()
        self.front_end, self.scenes = front_end, {}

    def forward(self, frames: torch.Tensor, *others: Any) -> Any:
        key = frames.shape, float(frames[:, 0].sum())
        if key not in self.scenes:
            self.scenes[key] = self.front_end(frames, *others)
        return self.scenes[key]


@torch.no_grad()
def score(model: nn.Module, held_out: Iterable[Labelled]) -> dict[str, float]:
    return summarize([score_clip(model(clip.video).saliency, None, None, clip.truth) for clip in held_out])


def loss(saliency: torch.Tensor, truth: torch.Tensor) -> torch.Tensor:
    """A soft F-measure of each frame at three thresholds. At one alone, the fit would only sharpen the maps."""
    levels, truth = saliency.new_tensor([0.5, 0.7, 0.9]).view(-1, 1, 1, 1), truth[:, ::2, ::2]
    masks = torch.sigmoid((saliency[:, ::2, ::2] - levels) / 0.05)
    return -((1.3 * (masks * truth).sum([2, 3]) + 1) / (0.3 * truth.sum([1, 2]) + masks.sum([2, 3]) + 1)).mean().log()


def fit(model: nn.Module, training: list[Labelled], steps: int, span: int = 12) -> None:
    for name in BAD:
        owner, _, leaf = name.rpartition(".")
        model.get_parameter(name).requires_grad_()
        parametrize.register_parametrization(model.get_submodule(owner), leaf, Scaled("eta" in leaf))
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimiser = torch.optim.Adam(weights, lr=0.2)
    schedule, order = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps), random.Random(0)
    for step in range(steps):
        _, video, truth = training[step % len(training)]
        start = span * order.randrange(max(len(video) // span, 1))
        optimiser.zero_grad()
        loss(model(video[start : start + span]).saliency, truth[start : start + span]).backward()
        nn.utils.clip_grad_norm_(weights, 1.0)
        optimiser.step()
        schedule.step()


def main(arguments: list[str] | None = None) -> dict[str, dict[str, float]]:
    options = parser(__doc__)
    options.add_argument("--small", action="store_true")
    given = options.parse_args(arguments)
    if given.small:
        rendered = (render_clip(5, (64, 96), speed=0.04, seed=seed) for seed in range(3))
        data = [Labelled("", *(part.to(given.device) for part in clip)) for clip in rendered]
    else:
        data = list(clips(given))
    held_out, training = data[2::3], [clip for index, clip in enumerate(data) if index % 3 != 2]

    model = LongTermSaliency().to(given.device)
    model.front_end = Remembered(model.front_end)
    scores = {"defaults": score(model, held_out)}
    for name, value in BAD.items():
        model.get_parameter(name).fill_(value)
    scores["spoiled"] = score(model, held_out)
    fit(model, training, 20 if given.small else 100)
    scores["fitted"] = score(model, held_out)
    weights = {name: {"spoiled": bad, "fitted": float(attrgetter(name)(model).detach())} for name, bad in BAD.items()}
    print_table("Weight", weights, ["spoiled", "fitted"])
    print_table("Held-out clips", scores, ["maxF", "MAE"])
    return scores


if __name__ == "__main__":
    main()
