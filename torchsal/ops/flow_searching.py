"""One round of flow search among proposals."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .dispatch import operator
from .flow_reading import stays_inside_reference
from .grids import pixel_grid
from .sampling import warp_reference
from .signature import Limit, floats


def _propose(flow: Tensor, proposals: Tensor) -> Tensor:
    """Return every proposal's flow, as `(B, K, 2, H, W)`."""
    height, width = flow.shape[2], flow.shape[3]
    table = proposals.detach()
    columns = (torch.arange(width, device=flow.device) + table[:, :1].long()).clamp(0, width - 1)
    rows = (torch.arange(height, device=flow.device) + table[:, 1:2].long()).clamp(0, height - 1)
    index = (rows[:, :, None] * width + columns[:, None]).flatten().expand(flow.shape[0], 2, -1)
    moved = flow.flatten(2).gather(2, index).unflatten(2, [table.shape[0], height, width]).transpose(1, 2)
    return torch.addcmul(table[:, 3:5, None, None], moved, table[:, 2, None, None, None])


def _apply_choices(flow: Tensor, proposals: Tensor, choices: Tensor) -> Tensor:
    """Return the flow of each pixel's choice among the proposals."""
    height, width = flow.shape[2], flow.shape[3]
    table = F.pad(proposals.detach(), [0, 0, 1, 0])
    table[0, 2] = 1  # The choice -1 keeps the flow.
    taken = F.embedding(choices.flatten(1) + 1, table).mT
    x, y = (pixel_grid(flow).flatten(2).long() + taken[:, :2].long()).split(1, 1)
    index = (y.clamp(0, height - 1) * width + x.clamp(0, width - 1)).expand(-1, 2, -1)
    return (flow.flatten(2).gather(2, index) * taken[:, 2:3] + taken[:, 3:5]).reshape(flow.shape).contiguous()


def flow_choices_reference(first: Tensor, second: Tensor, flow: Tensor, proposals: Tensor, ceiling: float) -> Tensor:
    first, second = first.detach().permute(0, 3, 1, 2).contiguous(), second.detach().permute(0, 3, 1, 2).contiguous()
    tried = _propose(flow.detach(), proposals).unbind(1)
    costs = torch.stack([(warp_reference(second, proposal) - first).abs().sum(1) for proposal in tried], 3)
    costs = F.pad(costs.clamp(max=ceiling).permute(0, 3, 1, 2), [2, 2, 2, 2], mode="replicate")
    costs = F.avg_pool2d(F.avg_pool2d(costs, [1, 5], [1, 1]), [5, 1], [1, 1]) + proposals.detach()[:, 5, None, None]
    return costs.min(1)[1].int().masked_fill(~stays_inside_reference(flow)[:, 0], -1)


def flow_search_reference(first: Tensor, second: Tensor, flow: Tensor, proposals: Tensor, ceiling: float) -> Tensor:
    return _apply_choices(flow, proposals, flow_choices_reference(first, second, flow, proposals, ceiling))


_RULES: dict[str, Any] = {
    "first": floats("B H W 4"),
    "second": floats("B H W 4"),
    "flow": floats("B 2 H W"),
    "proposals": floats("K 6"),
    "K": Limit(1),
    "H": Limit(2),
    "W": Limit(2),
}


@operator(flow_choices_reference, lambda first, *_: first.new_empty(first.shape[:3], dtype=torch.int32), **_RULES)
def flow_choices(first: Tensor, second: Tensor, flow: Tensor, proposals: Tensor, ceiling: float) -> Tensor:
    """Return `(B, H, W)` int32: the proposal that `flow_search` gives each pixel, or -1 where it keeps its flow."""
    return torch.ops.torchsal.flow_choices(first, second, flow, proposals, ceiling)


def _differentiable(first: Tensor, second: Tensor, flow: Tensor, proposals: Tensor, ceiling: float) -> Tensor:
    """`flow_search` in a form that autograd can differentiate, with the kernel's choices held fixed."""
    inputs = [tensor.detach() for tensor in (first, second, flow, proposals)]
    return _apply_choices(flow, proposals, torch.ops.torchsal.flow_choices(*inputs, ceiling))


@operator(flow_search_reference, lambda first, second, flow, *_: flow.new_empty(flow.shape), _differentiable, **_RULES)
def flow_search(first: Tensor, second: Tensor, flow: Tensor, proposals: Tensor, ceiling: float) -> Tensor:
    """Give each pixel the proposal whose 5 x 5 window matches best.

    `first` and `second` are `(B, H, W, 4)` features, and `flow` is `(B, 2, H, W)`. A row `dx, dy, keep, du, dv, toll`
    of `proposals` offers `keep * flow(x + dx, y + dy) + (du, dv)`, at `toll` above its mean cost. A pixel costs its
    L1 difference, up to `ceiling`. A pixel whose flow leaves the frame keeps it.
    """
    return torch.ops.torchsal.flow_search(first, second, flow, proposals, ceiling)
