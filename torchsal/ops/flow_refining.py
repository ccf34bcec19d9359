"""One warp of variational flow."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from .dispatch import operator, pulled_back
from .flow_reading import stays_inside_reference
from .grids import neighbours
from .sampling import warp_reference
from .signature import Limit, floats


def _linearise(first: Tensor, second: Tensor, flow: Tensor, stiffness: Tensor, texture: float) -> tuple[Tensor, Tensor]:
    """Return the system and the ties, as csrc/flow_refine/kernel.h lays them out."""
    flat = 0.03  # A change of flow below this, in pixels, is penalised by its square and not by its length.
    matched = 0.1  # A mismatch below this is penalised by its square and not by its length.
    damping = 0.05  # Keeps the flow near where it was linearised.
    first = first.permute(0, 3, 1, 2).contiguous()
    second = warp_reference(second.permute(0, 3, 1, 2).contiguous(), flow)
    left, right, up, down = neighbours((first + second) / 4)
    dx, dy, dt = right - left, down - up, second - first
    contrast = dx.square() + dy.square() + texture * texture
    weight = stays_inside_reference(flow) * (contrast * dt.square().add(contrast, alpha=matched * matched)).rsqrt()
    wx, wy = weight * dx, weight * dy
    xx, xy, yy = (wx * dx).sum(1) + damping, (wx * dy).sum(1), (wy * dy).sum(1) + damping
    u, v = flow.unbind(1)
    target = [xx * u + xy * v - (wx * dt).sum(1), xy * u + yy * v - (wy * dt).sum(1)]

    across = F.pad((flow.diff(dim=3).square().sum(1) + flat * flat).rsqrt(), [0, 1])
    along = F.pad((flow.diff(dim=2).square().sum(1) + flat * flat).rsqrt(), [0, 0, 0, 1])
    ties = stiffness * torch.stack([across, along], 1)
    to_left, to_right, to_above, to_below = _neighbour_ties(ties)
    pull = (to_left + to_right + to_above + to_below)[:, 0]
    xx, yy = xx + pull, yy + pull
    scale = 1 / (xx * yy - xy * xy)
    return torch.stack([yy * scale, -xy * scale, xx * scale] + target, 1), ties


def _neighbour_ties(ties: Tensor) -> list[Tensor]:
    """Return each pixel's tie to the one on its left, on its right, above and below."""
    across, along = ties.split(1, 1)
    return [F.pad(across, [1, -1]), across, F.pad(along, [0, 0, 1, -1]), along]


def _relax(system: Tensor, ties: Tensor, flow: Tensor, steps: int) -> Tensor:
    """Solve the system by `steps` accelerated Jacobi iterations, starting from `flow`."""
    contraction = 0.96  # The assumed square of the Jacobi iteration's spectral radius.
    from_u, from_v, target = system[:, :2], system[:, 1:3], system[:, 3:]
    to_left, to_right, to_above, to_below = _neighbour_ties(ties)
    previous, momentum = flow, 1.0
    for step in range(steps):
        left, right, up, down = neighbours(flow)
        side = target.addcmul(to_left, left).addcmul(to_right, right).addcmul(to_above, up).addcmul(to_below, down)
        solved = torch.addcmul(from_u * side[:, :1], from_v, side[:, 1:])
        previous, flow = flow, torch.lerp(previous, solved, momentum)
        momentum = 1 / (1 - contraction * (momentum / 4 if step > 0 else 1 / 2))  # Chebyshev's acceleration.
    return flow.contiguous()


def flow_refine_reference(
    first: Tensor, second: Tensor, flow: Tensor, stiffness: Tensor, texture: float, steps: int
) -> Tensor:
    system, ties = _linearise(first, second, flow, stiffness, texture)
    return _relax(system, ties, flow, steps)


def flow_relax_backward_reference(
    system: Tensor, ties: Tensor, flow: Tensor, steps: int, gradient: Tensor
) -> tuple[Tensor, ...]:
    return pulled_back(partial(_relax, steps=steps), gradient, system, ties, flow)


@operator(flow_relax_backward_reference, lambda *inputs: tuple(x.new_empty(x.shape) for x in inputs[:3]))
def flow_relax_backward(
    system: Tensor, ties: Tensor, flow: Tensor, steps: int, gradient: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Take the gradient of `flow_refine`'s output back through its solver, to the system, the ties and the flow."""
    return torch.ops.torchsal.flow_relax_backward(system, ties, flow, steps, gradient)


def _backward(needed: Sequence[bool], *arguments: Any) -> list[Tensor]:
    first, second, flow, stiffness, texture, steps, gradient = arguments
    (system, ties), pull = torch.func.vjp(partial(_linearise, texture=texture), first, second, flow, stiffness)[:2]
    by_system, by_ties, by_start = flow_relax_backward(system, ties, flow, steps, gradient)
    by_first, by_second, by_flow, by_stiffness = pull((by_system, by_ties))
    return [by_first, by_second, by_flow + by_start, by_stiffness]


@operator(
    flow_refine_reference,
    lambda first, second, flow, *_: flow.new_empty(flow.shape),
    backward=_backward,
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
