"""One warp of variational flow."""

import torch
import torch.nn.functional as F
from torch import Tensor

from .dispatch import operator
from .grids import neighbours, stays_inside
from .sampling import warp_reference
from .signature import Limit, floats


def flow_refine_reference(
    first: Tensor, second: Tensor, flow: Tensor, stiffness: Tensor, texture: float, steps: int
) -> Tensor:
    # As in csrc/flow_refine/kernel.h.
    flat = 0.03  # A change of flow below this, in pixels, is penalised by its square and not by its length.
    matched = 0.1  # The same for a mismatch.
    damping = 0.05  # Keeps the flow near where it was linearised.
    contraction = 0.96  # The assumed square of the Jacobi iteration's spectral radius.
    first = first.permute(0, 3, 1, 2).contiguous()
    second = warp_reference(second.permute(0, 3, 1, 2).contiguous(), flow)
    left, right, up, down = neighbours((first + second) / 4)
    dx, dy, dt = right - left, down - up, second - first
    contrast = dx * dx + dy * dy + texture * texture
    weight = stays_inside(flow) * (contrast * (dt * dt + matched * matched * contrast)).rsqrt()
    wx, wy = weight * dx, weight * dy
    xx, xy, yy = (wx * dx).sum(1) + damping, (wx * dy).sum(1), (wy * dy).sum(1) + damping
    u, v = flow[:, 0], flow[:, 1]
    target = torch.stack([xx * u + xy * v - (wx * dt).sum(1), xy * u + yy * v - (wy * dt).sum(1)], 1)

    across = stiffness[:, :1, :, :-1] * (flow.diff(dim=3).square().sum(1, keepdim=True) + flat * flat).rsqrt()
    along = stiffness[:, 1:, :-1] * (flow.diff(dim=2).square().sum(1, keepdim=True) + flat * flat).rsqrt()
    ties = [F.pad(across, [1, 0]), F.pad(across, [0, 1]), F.pad(along, [0, 0, 1, 0]), F.pad(along, [0, 0, 0, 1])]
    pull = (ties[0] + ties[1] + ties[2] + ties[3])[:, 0]
    determinant = ((xx + pull) * (yy + pull) - xy * xy)[:, None]
    from_u, from_v = torch.stack([yy + pull, -xy], 1) / determinant, torch.stack([-xy, xx + pull], 1) / determinant

    previous, momentum = flow, 1.0
    for step in range(steps):
        left, right, up, down = neighbours(flow)
        side = target.addcmul(ties[0], left).addcmul(ties[1], right).addcmul(ties[2], up).addcmul(ties[3], down)
        solved = torch.addcmul(from_u * side[:, :1], from_v, side[:, 1:])
        previous, flow = flow, torch.lerp(previous, solved, momentum)
        momentum = 1 / (1 - contraction * (momentum / 4 if step > 0 else 1 / 2))  # Chebyshev's acceleration.
    return flow.contiguous()


@operator(
    flow_refine_reference,
    lambda first, second, flow, *_: flow.new_empty(flow.shape),
    first=floats("B H W 4"),
    second=floats("B H W 4"),
    flow=floats("B 2 H W"),
    stiffness=floats("B 2 H W"),
    steps=Limit(1),
    H=Limit(2),
    W=Limit(2),
)
def flow_refine(first: Tensor, second: Tensor, flow: Tensor, stiffness: Tensor, texture: float, steps: int) -> Tensor:
    """Improve `flow`, `(B, 2, H, W)`, between the `(B, H, W, 4)` features `first` and `second`, in `steps` steps.

    `stiffness`, `(B, 2, H, W)`, weighs the total variation between a pixel and the one on its right, and below it.
    Gradients weaker than `texture` count for less.
    """
    return torch.ops.torchsal.flow_refine(first, second, flow, stiffness, texture, steps)
