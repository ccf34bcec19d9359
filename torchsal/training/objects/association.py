"""Fitting the association's three scores. They are small, so this runs on a CPU."""

from collections.abc import Callable, Iterator, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...objects.identities import Association
from ...objects.layers import Dense
from ...objects.sharing import CellAssignment
from ..scenes.rng import Rng
from .teaching import DetectedClip, TaughtAssociation, replayed, restored

PASSES = 3  # The first follows the truth, on a third of the clips. The others meet the mistakes of the scores so far.
SCHEDULES = ((1000, 0, 1), (24, 40, 3), (6, 8, 3), (1, 0, 6))
"""The stride, the frames ahead and the steps of a whole clip, of a stream, of a live run and of the tracker."""
SCHEDULE_ODDS = (0.5, 0.2, 0.15, 0.15)


def pair_loss(score: nn.Module, features: Tensor, targets: Tensor) -> Tensor:
    return F.binary_cross_entropy_with_logits(score(features.float())[:, 0], targets)


def share_loss(sharing: CellAssignment, *fields: Tensor) -> Tensor:
    features, is_there, is_true, evidence, are_right = fields
    weights, truth = sharing.weigh(features.float(), is_there)
    scores = (weights[:, None] * evidence).sum(3).masked_fill(~is_there[:, None], -1e4)
    surprises, counts = scores.logsumexp(2) - scores.masked_fill(~are_right, -1e4).logsumexp(2), are_right.any(2)
    return F.binary_cross_entropy_with_logits(truth, is_true.float()) + (surprises * counts).sum() / (counts.sum() + 1)


def descend(
    network: nn.Module, loss: Callable[..., Tensor], lessons: Sequence[tuple[Tensor, ...]], steps: int, batch: int
) -> float:
    """Fit `network` from a fresh start on the rows of all `lessons`, and return the mean loss of its last steps."""
    fields, history = [torch.cat(field) for field in zip(*lessons, strict=True)], []
    for layer in network.modules():
        if isinstance(layer, Dense):
            nn.init.normal_(layer.weight, std=layer.weight.shape[1] ** -0.5)
            nn.init.zeros_(layer.bias)
    optimiser = torch.optim.AdamW(network.requires_grad_().parameters(), weight_decay=0.1, fused=True)
    rates = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, 5e-3, total_steps=steps + 4, pct_start=0.3, cycle_momentum=False
    )
    for _ in range(steps):
        rows = torch.randint(len(fields[0]), [batch])
        optimiser.zero_grad()
        (value := loss(network, *(field[rows] for field in fields))).backward()
        optimiser.step()
        rates.step()
        history.append(value.item())
    network.requires_grad_(False).zero_grad()
    return float(torch.tensor(history[-200:]).mean())


def fit_association(
    identities: Association, clips: Sequence[DetectedClip], steps: int, with_topology: bool = True
) -> Iterator[list[float]]:
    """Fit `identities` in place. Yields the losses of the links, the parts and the shares after each pass."""
    taught, rng = TaughtAssociation(), Rng(0)
    links, parts, shares = taught.linking.lessons, taught.joining.lessons, taught.lessons
    for number in range(PASSES):
        torch.manual_seed(number)
        taught.linking.peeks = number == 0
        if number == 1:  # Tracks that follow the truth are too good to learn their faults from.
            parts.clear()
            shares.clear()
        for clip in clips[:: 3 if number == 0 else 1]:
            taught.study(replayed(rng, restored(clip)), *rng.pick(SCHEDULES, SCHEDULE_ODDS))
        for lesson in () if with_topology else links:
            lesson.features[:, -1] = 0
        own = steps if number == PASSES - 1 else steps // 4
        losses = [
            descend(taught.linking.score, pair_loss, links, own, 1024),
            descend(taught.joining.score, pair_loss, parts, own // 3, 512),
            descend(taught.sharing, share_loss, shares, own // 2, 256),
        ]
        next(taught.linking.score.parameters())[:, -1] *= with_topology
        identities.load_state_dict(taught.state_dict())
        yield losses
