"""Making each labelled region one connected piece."""

import math

import torch
from torch import Tensor

from .connected_components import components
from .exact import scatter_sum
from .tracing import can_read_back


def _is_largest_piece(labels: Tensor, areas: Tensor, regions: int) -> Tensor:
    """Return which pieces are their label's largest. Tensors are `(B, H * W)`, indexed by a piece's first pixel."""
    pixels = labels.shape[1]
    score = areas * pixels - torch.arange(pixels, device=labels.device)  # The first wins a tie.
    best = score.new_zeros(labels.shape[0], regions).scatter_reduce(1, labels, score, "amax")
    return score == best.gather(1, labels)


def _touching_pixels(height: int, width: int, device: torch.device) -> tuple[Tensor, Tensor]:
    """Return the indices of all pairs of pixels that share a side, in both orders."""
    index = torch.arange(height * width, device=device).view(height, width)
    first = torch.cat([index[:, :-1].flatten(), index[:-1].flatten()])
    second = torch.cat([index[:, 1:].flatten(), index[1:].flatten()])
    return torch.cat([first, second]), torch.cat([second, first])


def merge_fragments(labels: Tensor, image: Tensor, regions: int) -> Tensor:
    """Keep the largest 4-connected piece of each region in `(B, H, W)` labels, and give the others to neighbours.

    Pieces join along the minimum spanning forest of their differences in mean colour in `image`, `(B, C, H, W)`. It is
    found by Boruvka's method: in each round, every group that holds no largest piece joins its most similar neighbour.
    """
    pixels, no_link = labels.shape[1] * labels.shape[2], 1 << 62
    flat_labels = labels.flatten(1).long()
    groups = components(labels + 1, False).flatten(1).long()  # Each piece starts as a group, named by its first pixel.
    areas = torch.zeros_like(groups).scatter_add_(1, groups, torch.ones_like(groups))
    kept = _is_largest_piece(flat_labels, areas, regions)

    means = scatter_sum(image.flatten(2), groups, pixels) / areas.clamp(min=1)[:, None]
    colours = means.gather(2, groups[:, None].expand_as(means))
    pixel, neighbour = _touching_pixels(labels.shape[1], labels.shape[2], labels.device)
    differences = (colours.index_select(2, pixel) - colours.index_select(2, neighbour)).square().sum(1)
    # A link's key is its difference as a whole number, plus the group that it leads to, which breaks ties.
    keys = (differences.nan_to_num().clamp(max=64.0) * float(1 << 24)).long() * pixels

    ids, rounds = torch.arange(pixels, device=labels.device), int(math.log(pixels, 2)) + 1
    for _ in range(rounds):  # Each round at least halves the loose groups, which hold no largest piece.
        loose = ~kept.gather(1, groups)
        if can_read_back(loose) and not bool(loose.any()):
            break
        source, target = groups.index_select(1, pixel), groups.index_select(1, neighbour)
        links = (keys + target).masked_fill(source == target, no_link)
        best = torch.full_like(groups, no_link).scatter_reduce(1, source, links, "amin")
        parents = torch.where(kept | (best == no_link), ids, best % pixels)
        # Of two groups that choose each other, the first becomes the root.
        parents = torch.where((parents.gather(1, parents) == ids) & (ids < parents), ids, parents)
        for _ in range(rounds):
            parents = parents.gather(1, parents)
        groups = parents.gather(1, groups)
    return flat_labels.gather(1, groups).view(labels.shape).int()
