"""Spoil the method's weights, fit them back on batches of clips, and save them: python -m examples.fit_weights

The model runs without its fusion, which would make up for them. Every third clip is held out for the score. A quarter
of the others choose the loss, and the rest are trained on. The saved file is for `--weights`, which adds the shipped
fusion. With --small it runs on rendered clips in seconds.
"""

from collections.abc import Callable, Iterable
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import parametrize
from torch.utils.data import DataLoader, Dataset, RandomSampler

from bench.clips import Labelled, clips, parser, print_table
from torchsal import LongTermSaliency
from torchsal.metrics import score_clip, summarize
from torchsal.synthetic import render_clip

Loss = Callable[[Tensor, Tensor], Tensor]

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


class Spans(Dataset):
    """Every run of `length` frames in some clips of one size, with its masks."""

    def __init__(self, data: list[Labelled], length: int) -> None:
        self.spans = [(clip, slice(at, at + length)) for clip in data for at in range(len(clip.video) - length + 1)]

    def __len__(self) -> int:
        return len(self.spans)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        clip, frames = self.spans[index]
        return clip.video[frames], clip.truth[frames].float()


def cross_entropy(saliency: Tensor, truth: Tensor) -> Tensor:
    return F.binary_cross_entropy(0.01 + 0.98 * saliency, truth)


def dice(saliency: Tensor, truth: Tensor) -> Tensor:
    pixels = [-2, -1]
    return 1 - ((2 * (saliency * truth).sum(pixels) + 1) / (saliency.sum(pixels) + truth.sum(pixels) + 1)).mean()


@torch.no_grad()
def score(model: nn.Module, data: Iterable[Labelled]) -> dict[str, float]:
    results = ((model(clip.video), clip.truth) for clip in data)
    return summarize([score_clip(out.saliency, out.mask, None, truth) for out, truth in results])


def without_fusion(device: str) -> LongTermSaliency:
    model = LongTermSaliency().to(device)
    model.fusion = None
    return model


def spoiled(device: str) -> LongTermSaliency:
    model = without_fusion(device)
    for name, value in BAD.items():
        model.get_parameter(name).fill_(value)
    return model


def fit(model: nn.Module, loss: Loss, spans: Spans, steps: int, batch: int = 2) -> nn.Module:
    """Train the weights that were spoiled, and return `model` with plain, frozen weights again."""
    owners = [(model.get_submodule(owner), leaf) for owner, _, leaf in (name.rpartition(".") for name in BAD)]
    for owner, leaf in owners:
        getattr(owner, leaf).requires_grad_()
        parametrize.register_parametrization(owner, leaf, Scaled("eta" in leaf))
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimiser = torch.optim.Adam(weights, lr=0.2)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    order = RandomSampler(spans, True, steps * batch, torch.Generator().manual_seed(0))
    for videos, truths in DataLoader(spans, batch, sampler=order):
        optimiser.zero_grad()
        loss(model(videos).saliency, truths).backward()
        nn.utils.clip_grad_norm_(weights, 1.0)
        optimiser.step()
        schedule.step()
    for owner, leaf in owners:
        parametrize.remove_parametrizations(owner, leaf)
    return model.requires_grad_(False)


def main(arguments: list[str] | None = None) -> dict[str, dict[str, float]]:
    options = parser(__doc__)
    options.add_argument("--small", action="store_true")
    options.add_argument("--output", type=Path, help="where to save the state dict")
    given = options.parse_args(arguments)
    if given.output and given.output.exists():
        options.error(f"{given.output} exists")
    if given.small:
        rendered = (render_clip(5, (64, 96), speed=0.04, seed=seed) for seed in range(4))
        data = [Labelled("", *(part.to(given.device) for part in clip)) for clip in rendered]
    else:
        data = list(clips(given))
    held_out, others = data[2::3], [clip for index, clip in enumerate(data) if index % 3 != 2]
    choosing, training = others[::4], [clip for index, clip in enumerate(others) if index % 4]

    spans, steps = (Spans(training, 5), 14) if given.small else (Spans(training, 10), 40)
    fitted = {loss.__name__: fit(spoiled(given.device), loss, spans, steps) for loss in (cross_entropy, dice)}
    trials = {name: score(model, choosing) for name, model in fitted.items()}
    best = fitted[max(trials, key=lambda name: trials[name]["J"])]
    if given.output:
        torch.save(best.state_dict(), given.output)

    models = {"defaults": without_fusion(given.device), "spoiled": spoiled(given.device), "fitted": best}
    scores = {name: score(model, held_out) for name, model in models.items()}
    weights = {name: {"spoiled": bad, "fitted": float(best.get_parameter(name))} for name, bad in BAD.items()}
    print_table("Weight", weights, ["spoiled", "fitted"])
    print_table("Loss, on the clips that choose it", trials, ["maxF", "MAE", "J"])
    print_table("Held-out clips", scores, ["maxF", "MAE", "J"])
    return scores


if __name__ == "__main__":
    main()
