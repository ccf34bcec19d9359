"""The graph of superpixels: which ones touch in a frame, which ones the flow connects, and paths along those links."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..ops import adjacency, flow_adjacency, shortest_paths
from ..runtime.chunks import Chunk, Chunked
from .tensors import flat_index


class NeighbourLinks(NamedTuple):
    """The `K` strongest links of each of `N` superpixels, the strongest first.

    Attributes:
        indices: `(..., N, K)` int64, the indices of the linked superpixels.
        strength: `(..., N, K)`, the strength of each link. It is 0 for padding.
    """

    indices: Tensor
    strength: Tensor


def link_neighbours(labels: Tensor, regions: int, max_links: int = 8) -> NeighbourLinks:
    """Link the superpixels of `(B, H, W)` labels that touch. The strength is the shared border in superpixel widths."""
    links = adjacency(labels, regions, max_links)
    return NeighbourLinks(links.neighbours, links.counts * (regions / (labels.shape[1] * labels.shape[2])) ** 0.5)


class FlowLinks(Chunked):
    """Link each superpixel to the four that the flow moves most of it onto, in each of its two partner frames."""

    def each_chunk(self, chunk: Chunk) -> dict[str, Tensor]:
        labels, flow, regions = chunk.rows["labels"], chunk.rows["flow"], chunk.sizes[0]
        partner_labels = chunk.whole["labels"][chunk.rows["partner_rows"].flatten()]
        index, pixels = flow_adjacency(labels.repeat_interleave(2, 0), partner_labels, flow.flatten(0, 1), regions, 4)
        index = index.unflatten(0, [-1, 2]) + regions * chunk.rows["partners"][:, :, None, None]
        overlap = (pixels * (regions / (labels.shape[1] * labels.shape[2]))).to(flow.dtype).unflatten(0, [-1, 2])
        return {"index": index.transpose(1, 2).flatten(2), "overlap": overlap.transpose(1, 2).flatten(2)}

    def forward(self, labels: Tensor, partners: Tensor, flow: Tensor, regions: int) -> NeighbourLinks:
        """Take `(B, T, h, w)` labels, `(B, T, 2)` partner frames, and the `(B, T, 2, 2, h, w)` flow to those.

        The `(B, T, N, 8)` links index a clip's `T * N` superpixels. Their strength is the overlap in superpixel areas.
        """
        rows = {"labels": labels, "flow": flow, "partners": partners}
        rows["partner_rows"] = flat_index(partners, labels.shape[1])
        links = self.over_clips(rows, {"labels": labels.flatten(0, 1)}, [regions])
        return NeighbourLinks(links["index"], links["overlap"])


def border_superpixels(labels: Tensor, regions: int) -> Tensor:
    """Return `(B, N)` bool: which superpixels of `(B, H, W)` labels touch the frame's edge."""
    edge = torch.cat([labels[:, 0], labels[:, -1], labels[:, :, 0], labels[:, :, -1]], 1).long()
    return torch.zeros(labels.shape[0], regions, dtype=torch.bool, device=labels.device).scatter(1, edge, True)


def _along_links(start: Tensor, links: NeighbourLinks, costs: Tensor, hops: int, bottleneck: bool) -> Tensor:
    indices = links.indices.flatten(0, -3)
    return shortest_paths(start.flatten(0, -2), indices, costs.flatten(0, -3), max(hops, 1), bottleneck).view_as(start)


def geodesic_distance(seeds: Tensor, links: NeighbourLinks, costs: Tensor, hops: int) -> Tensor:
    """Return each superpixel's geodesic distance to the nearest of the `(..., N)` bool `seeds`.

    `costs`, `(..., N, K)`, are the lengths of the `links`. The distance is 0 where no seed lies within `hops` links.
    """
    unreachable = 1e4
    start, costs = (~seeds).to(costs.dtype) * unreachable, costs.masked_fill(links.strength == 0, unreachable)
    distance = _along_links(start, links, costs, hops, False)
    return distance * (distance < unreachable)


def reconstruct_by_dilation(values: Tensor, seeds: Tensor, links: NeighbourLinks, hops: int) -> Tensor:
    """Return the morphological reconstruction of non-negative `(..., N)` values from bool `seeds`.

    That is the highest level at or above which the values stay along some path of up to `hops` links to a seed.
    """
    costs = torch.where(links.strength > 0, -values[..., None], 0.0)  # The highest bottleneck is the least negated one.
    return -_along_links(-values * seeds, links, costs, hops, True)
