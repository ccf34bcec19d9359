"""Saliency transfer from patterns to a frame's superpixels."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from ..ops import distances, topology_cost
from ..runtime.chunks import Chunk, Chunked
from ..runtime.stage import Stage, weight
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
        spatial: float | None = 4.0,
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
            score = score.addcmul_(costs, self.topology, value=-1)
        shares = score.sub_(score.detach().amax(2, keepdim=True)).clamp_(min=-40.0).softmax(2)  # No slow denormals.
        return Votes(shares.bmm(patterns.saliency[..., None])[..., 0], shares)


class VotingStage(Chunked):
    """The base of a stage that lets patterns vote on many frames, by its `transfer`."""

    def __init__(self, transfer: nn.Module) -> None:
        super().__init__()
        self.transfer = transfer

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        rows = chunk.rows
        targets = Targets(rows["features"], rows["places"], rows["rings"], rows["gates"])
        patterns = Patterns(rows["pattern_features"], rows["pattern_places"], rows["votes"], rows["weights"])
        votes = self.transfer(targets, patterns)
        return {"saliency": votes.saliency, "shares": votes.shares[:, :, : chunk.sizes[0]]}

    def vote(self, targets: Targets, patterns: Patterns, clips: int, share_count: int) -> Votes:
        """Run the transfer on the frames of `clips` clips. Only the first `share_count` patterns' shares are kept."""
        rows = {"features": targets.features, "places": targets.places, "rings": targets.rings, "gates": targets.gates}
        rows["pattern_features"], rows["pattern_places"], rows["votes"], rows["weights"] = patterns
        output = self.in_chunks(Chunk(rows, {}, [share_count]), clips)
        return Votes(output["saliency"], output["shares"])
