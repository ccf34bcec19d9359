"""Fitting the association's three networks. They are small, so this runs on a CPU."""

from collections.abc import Callable, Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...objects.association.cell_assignment import CellAssignment
from ...objects.association.model import Association
from ..scenes.rng import Rng
from .association_samples import RecordingAssociation
from .detected_clips import DetectedClip, augment_clip, unpack_embeddings

PASSES = 3
"""The first pass links by the truth, on a third of the clips. The others meet the mistakes of the scores so far."""
WINDOWINGS = {(1000, 0, 1): 0.5, (24, 40, 3): 0.2, (6, 8, 3): 0.15, (1, 0, 6): 0.15}
"""The odds of each stride, lookahead and number of windows: for a whole clip, a stream, a live run and the tracker."""


def pair_loss(score: nn.Module, features: Tensor, targets: Tensor) -> Tensor:
    """Return the cross entropy of a `score` on the fields of `PairSamples`."""
    return F.binary_cross_entropy_with_logits(score(features.float())[:, 0], targets)


def cell_loss(assignment: CellAssignment, *samples: Tensor) -> Tensor:
    """Return the cross entropies of the objectness and of each cell's owner, on the fields of `CellSamples`."""
    features, is_valid, is_object, evidence, is_correct = samples
    weights, objectness = assignment.weigh_claims(features.float(), is_valid)
    scores = (weights[:, None] * evidence).sum(3).masked_fill(~is_valid[:, None], -1e4)
    losses, is_labelled = scores.logsumexp(2) - scores.masked_fill(~is_correct, -1e4).logsumexp(2), is_correct.any(2)
    objectness_loss = F.binary_cross_entropy_with_logits(objectness, is_object.float())
    return objectness_loss + (losses * is_labelled).sum() / (is_labelled.sum() + 1)


def fit_network(
    network: nn.Module, loss: Callable[..., Tensor], samples: Sequence[tuple[Tensor, ...]], steps: int, batch_size: int
) -> float:
    """Fit `network` from a fresh start on the rows of all `samples`, and return the mean loss of its last steps."""
    fields, history = [torch.cat(field) for field in zip(*samples, strict=True)], []
    for layer in network.modules():
        if isinstance(layer, nn.Linear):
            nn.init.normal_(layer.weight, std=layer.in_features**-0.5)
            nn.init.zeros_(layer.bias)
    optimiser = torch.optim.AdamW(network.requires_grad_().parameters(), weight_decay=0.1, fused=True)
    scheduler = torch.optim.lr_scheduler.OneCycleLR(optimiser, 5e-3, total_steps=steps + 4, cycle_momentum=False)
    for _ in range(steps):
        rows = torch.randint(len(fields[0]), [batch_size])
        optimiser.zero_grad()
        value = loss(network, *(field[rows] for field in fields))
        value.backward()
        optimiser.step()
        scheduler.step()
        history.append(value.item())
    network.requires_grad_(False).zero_grad()
    return float(torch.tensor(history[-200:]).mean())


def fit_association(clips: Sequence[DetectedClip], steps: int, use_topology: bool) -> Association:
    """Return an association that is fitted on `clips`. Prints the losses after each pass."""
    recorder, rng = RecordingAssociation(), Rng(0)
    links, parts, cells = recorder.linking.samples, recorder.joining.samples, recorder.samples
    for number in range(PASSES):
        torch.manual_seed(number)
        recorder.linking.teacher_forcing = number == 0
        if number == 1:  # Tracks that follow the truth are too good to learn their faults from.
            parts.clear()
            cells.clear()
        for clip in clips[:: 3 if number == 0 else 1]:
            recorder.record(augment_clip(rng, unpack_embeddings(clip)), *rng.pick_key(WINDOWINGS))
        if not use_topology:  # The topology cost is the linker's last feature.
            for features, _ in links:
                features[:, -1] = 0
        pass_steps = steps if number == PASSES - 1 else steps // 4
        link_loss = fit_network(recorder.linking.score, pair_loss, links, pass_steps, 1024)
        part_loss = fit_network(recorder.joining.score, pair_loss, parts, pass_steps // 3, 512)
        owner_loss = fit_network(recorder.sharing, cell_loss, cells, pass_steps // 2, 256)
        next(recorder.linking.score.parameters())[:, -1] *= use_topology
        print(f"association: links {link_loss:.3f}, parts {part_loss:.3f}, cells {owner_loss:.3f}", flush=True)
    association = Association()
    association.load_state_dict(recorder.state_dict())
    return association
