"""One round of flow search among proposals."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .dispatch import operator
from .grids import stays_inside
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


def flow_search_reference(first: Tensor, second: Tensor, flow: Tensor, proposals: Tensor, ceiling: float) -> Tensor:
    first, second = first.detach().permute(0, 3, 1, 2).contiguous(), second.detach().permute(0, 3, 1, 2).contiguous()
    tried = _propose(flow, proposals)
    costs = torch.stack([(warp_reference(second, one) - first).abs().sum(1) for one in tried.detach().unbind(1)], 3)
    costs = F.pad(costs.clamp(max=ceiling).permute(0, 3, 1, 2), [2, 2, 2, 2], mode="replicate")
    costs = F.avg_pool2d(F.avg_pool2d(costs, [1, 5], [1, 1]), [5, 1], [1, 1]) + proposals.detach()[:, 5, None, None]
    best = costs.min(1, keepdim=True)[1][:, :, None].expand(-1, -1, 2, -1, -1)
    return torch.where(stays_inside(flow), tried.gather(1, best)[:, 0], flow).contiguous()


@operator(
    flow_search_reference,
    lambda first, second, flow, *_: flow.new_empty(flow.shape),
    first=floats("B H W 4"),
    second=floats("B H W 4"),
    flow=floats("B 2 H W"),
    proposals=floats("K 6"),
    K=Limit(1),
    H=Limit(2),
    W=Limit(2),
)
def flow_search(first: Tensor, second: Tensor, flow: Tensor, proposals: Tensor, ceiling: float) -> Tensor:
    """Give each pixel the proposal whose 5 x 5 window matches best.

    `first` and `second` are `(B, H, W, 4)` features, and `flow` is `(B, 2, H, W)`. A row `dx, dy, keep, du, dv, toll`
    of `proposals` offers `keep * flow(x + dx, y + dy) + (du, dv)`, at `toll` above its mean cost. A pixel costs its
    L1 difference, up to `ceiling`. A pixel whose flow leaves the frame keeps it.
    """
    return torch.ops.torchsal.flow_search(first, second, flow, proposals, ceiling)
