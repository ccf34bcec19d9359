"""Saliency transfer from patterns to a frame's superpixels."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..ops import distances, topology_cost
from ..runtime.chunks import Chunk, Chunked
from ..runtime.stage import Stage, weight
from ..vision.tensors import softmax_
from .patterns import Patterns, Targets


class Votes(NamedTuple):
    """The transferred `saliency`, `(V, N)`, and each pattern's `shares` of it, `(V, N, P)`, which sum to 1."""

    saliency: Tensor
    shares: Tensor


class Transfer(Stage):
    """Eq. 4 and 6: each superpixel takes the mean saliency of the patterns, weighted by likeness and nearness.

    Args:
        appearance: the paper's omega 1, on the distance between features.
        topology: the paper's omega 2, on the cost of matching a pattern's constraints to a ring. `None` leaves it out.
        spatial: on the distance between places, in the object's radii. `None` leaves it out.
        unmatched: what a constraint costs when the ring has no member left for it.
    """

    def __init__(
        self,
        appearance: float = 22.0,
        topology: float | None = 4.0,
        spatial: float | None = 2.0,
        unmatched: float = 0.3,
    ) -> None:
        super().__init__()
        self.appearance, self.unmatched = weight(appearance), unmatched
        self.spatial = None if spatial is None else weight(spatial)
        self.topology = None if topology is None else weight(topology)

    def forward(self, targets: Targets, patterns: Patterns) -> Votes:
        score = torch.log(patterns.weight + 1e-30)[:, None]
        score = score.addcmul(distances(targets.features, patterns.features[:, :, 0]), self.appearance, value=-1)
        if self.spatial is not None:
            score = score.addcmul_(distances(targets.places, patterns.places), self.spatial, value=-1)
        if self.topology is not None:
            constraints = patterns.features[:, :, 1:].transpose(1, 2)
            apart = distances(targets.features, constraints.flatten(1, 2)).unflatten(2, [constraints.shape[1], -1])
            costs = topology_cost(apart, targets.rings, targets.gates, self.unmatched)
            # Against a pattern's mean cost, or one with unusual neighbours would lose to a plain one everywhere.
            score = score.addcmul_(costs - costs.mean(1, keepdim=True), self.topology, value=-1)
        shares = softmax_(score)
        return Votes(shares.bmm(patterns.saliency[..., None])[..., 0], shares)


class VotingStage(Chunked):
    """The base of a stage that lets patterns vote on many frames, by its `transfer`."""

    LEAST_SHARE = 1e-2  # A pattern with a smaller share of a frame's votes matched nothing, and counts as wholly wrong.
    PATTERN_FIELDS = Patterns._fields  # Their names in a chunk.

    def __init__(self, transfer: nn.Module) -> None:
        super().__init__()
        self.transfer = transfer

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        rows = chunk.rows
        features, places, saliency, weight = [
            chunk.whole[name][rows["model_rows"]] for name in list(self.PATTERN_FIELDS)
        ]
        targets = Targets(rows["features"], rows["places"], rows["rings"], rows["gates"])
        votes = self.transfer(targets, Patterns(features, places, saliency, weight))
        if "expected" not in rows:
            return {"saliency": votes.saliency}
        errors, shares = (rows["expected"] - votes.saliency).detach().abs(), votes.shares.detach()
        residuals = (errors[:, None].bmm(shares)[:, 0] + self.LEAST_SHARE) / (shares.sum(1) + self.LEAST_SHARE)
        return {"saliency": votes.saliency, "residuals": residuals}

    def vote(
        self, targets: Targets, patterns: Patterns, model_rows: Tensor, clips: int, expected: Tensor | None = None
    ) -> dict[str, Tensor]:
        """Return the `(V, N)` transferred `saliency` of `clips` clips. Row `model_rows[v]` votes on frame `v`.

        With `(V, N)` `expected` saliency there are also Eq. 10's `(V, P)` `residuals`: each pattern's mean error.
        """
        rows = {"features": targets.features, "places": targets.places, "rings": targets.rings, "gates": targets.gates}
        rows["model_rows"] = model_rows
        if expected is not None:
            rows["expected"] = expected
        whole: dict[str, Tensor] = {}
        whole["features"], whole["places"], whole["saliency"], whole["weight"] = patterns
        return self.in_chunks(Chunk(rows, whole, []), clips)
