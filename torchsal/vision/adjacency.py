"""Which superpixels touch, within a frame and along the flow."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..ops import adjacency, flow_adjacency
from ..runtime.chunks import Chunk, Chunked
from .batched import as_rows


class NeighbourLinks(NamedTuple):
    """`others`, `(B, N, K)`, names each superpixel's strongest links, and `strength` is 0 for padding."""

    others: Tensor
    strength: Tensor


def touching(labels: Tensor, regions: int, most: int = 8) -> NeighbourLinks:
    """Link each superpixel of `(B, H, W)` labels to its `most` neighbours, by shared border in superpixel widths."""
    links = adjacency(labels, regions, most)
    return NeighbourLinks(links.neighbours, links.counts * (regions / (labels.shape[1] * labels.shape[2])) ** 0.5)


def landing(labels: Tensor, others: Tensor, flow: Tensor, regions: int, most: int = 4) -> NeighbourLinks:
    """Link each superpixel to the `most` of `others` on which `flow` lands it, by overlap in superpixel areas."""
    links = flow_adjacency(labels, others, flow, regions, most)
    return NeighbourLinks(links.neighbours, links.counts * (regions / (labels.shape[1] * labels.shape[2])))


class FlowTies(Chunked):
    """Link each superpixel to where it lands in both partner frames."""

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        labels, flow, regions = chunk.rows["labels"], chunk.rows["flow"], chunk.sizes[0]
        others = chunk.whole["labels"][chunk.rows["partner_rows"].flatten()]
        index, overlap = landing(labels.repeat_interleave(2, 0), others, flow.flatten(0, 1), regions)
        index = index.unflatten(0, [-1, 2]) + regions * chunk.rows["partners"][:, :, None, None]
        overlap = overlap.to(flow.dtype).unflatten(0, [-1, 2])
        return {"others": index.transpose(1, 2).flatten(2), "strength": overlap.transpose(1, 2).flatten(2)}

    def forward(self, labels: Tensor, partners: Tensor, flow: Tensor, regions: int) -> NeighbourLinks:
        """Take a scene's `coarse` labels, `partners` and `flow`. The `(B, T, N, 8)` ties index a clip's `T * N`."""
        clips, count = labels.shape[0], labels.shape[1]
        rows = {
            "labels": labels.flatten(0, 1),
            "flow": flow.flatten(0, 1),
            "partners": partners.flatten(0, 1),
            "partner_rows": as_rows(partners, count).flatten(0, 1),
        }
        found = self.in_chunks(Chunk(rows, {"labels": rows["labels"]}, [regions]), clips)
        return NeighbourLinks(
            found["others"].unflatten(0, [clips, count]), found["strength"].unflatten(0, [clips, count])
        )


def on_border(labels: Tensor, regions: int) -> Tensor:
    """Return `(B, N)` bool: the superpixels that reach the frame's edge."""
    rim = torch.cat([labels[:, 0], labels[:, -1], labels[:, :, 0], labels[:, :, -1]], 1).long()
    return torch.zeros(labels.shape[0], regions, dtype=torch.bool, device=labels.device).scatter(1, rim, True)


def _paths(ties: NeighbourLinks) -> Tensor:
    """Return `(B, N, K + 1)` indices among all `B * N` superpixels: each one's links, padded with itself."""
    count, regions = ties.others.shape[0], ties.others.shape[1]
    own = torch.arange(count * regions, device=ties.others.device).view(count, regions, 1)
    return torch.cat([torch.where(ties.strength > 0, ties.others + own[:, :1], own), own], 2)


def geodesic(seeds: Tensor, ties: NeighbourLinks, costs: Tensor, hops: int) -> Tensor:
    """Return the `(B, N)` least sum of `costs` along `ties` to any of the `seeds`; 0 beyond `hops` links."""
    far = 1e4
    reach = (~seeds).to(costs.dtype) * far
    index, costs = _paths(ties), F.pad(costs.masked_fill(ties.strength == 0, far), [0, 1])
    for _ in range(hops):
        reach = (reach.take(index) + costs).amin(2)
    return reach * (reach < far)


def reconstruct(values: Tensor, seeds: Tensor, ties: NeighbourLinks, hops: int) -> Tensor:
    """Return how much of each of `(B, N)` values, from 0 up, lasts along some path of `hops` links to a seed."""
    index, level = _paths(ties), values * seeds
    for _ in range(hops):
        level = torch.minimum(level.take(index).amax(2), values)
    return level
