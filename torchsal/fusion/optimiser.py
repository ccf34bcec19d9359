"""Muon (Jordan et al., 2024), for all of a small network's convolutions at once."""

import torch
from torch import Tensor, nn


def orthogonalised(matrices: Tensor, steps: int = 5) -> Tensor:
    """Bring the singular values of `(n, rows, columns)` wide matrices near 1, by a quintic Newton-Schulz iteration."""
    matrices = matrices / (torch.linalg.vector_norm(matrices, dim=[1, 2], keepdim=True) + 1e-12)
    for _ in range(steps):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), matrices, beta=3.4445)
    return matrices


class Muon:
    """Steps a network's kernels along their orthogonalised momentum, and its biases and last layers by Adam.

    `torch.optim.Muon` takes no convolutions, and its operator calls grow with the number of layers.
    """

    MOMENTUM = 0.93
    DECAY = 0.03  # Of the kernels, for each unit of the rate.
    ADAM_RATE = 0.3  # As a share of the rate.
    LEAST_OUTPUTS = 8  # A layer with fewer is a last one.

    def __init__(self, network: nn.Module) -> None:
        weights = list(network.parameters())
        self.kernels = [one for one in weights if one.dim() == 4 and len(one) >= self.LEAST_OUTPUTS]
        others = [one for one in weights if not any(one is kernel for kernel in self.kernels)]
        self.adam = torch.optim.Adam(others, betas=(0.9, 0.99), fused=others[0].is_cuda)
        # All kernels lie in one table, padded with zeros, which `orthogonalised` leaves as they are.
        rows, columns = (max(one.flatten(1).shape[axis] for one in self.kernels) for axis in (0, 1))
        table = torch.arange(len(self.kernels) * rows * columns, device=weights[0].device).view(-1, rows, columns)
        self.slots = torch.cat([table[n, : len(one), : one[0].numel()].flatten() for n, one in enumerate(self.kernels)])
        self.momentum = torch.zeros_like(table, dtype=weights[0].dtype)

    @torch.no_grad()
    def step(self, rate: float) -> None:
        flat = torch.cat([(torch.zeros_like(one) if one.grad is None else one.grad).flatten() for one in self.kernels])
        gradients = torch.zeros_like(self.momentum).put_(self.slots, flat)
        self.momentum.lerp_(gradients, 1 - self.MOMENTUM)
        table = gradients.lerp_(self.momentum, self.MOMENTUM)
        if table.is_cpu:  # There the padding costs more than the calls.
            own = [table[n, None, : len(one), : one[0].numel()] for n, one in enumerate(self.kernels)]
            steps = torch.cat([orthogonalised(matrix).flatten() for matrix in own])
        else:
            steps = orthogonalised(table).take(self.slots)
        moved = nn.utils.parameters_to_vector(self.kernels).mul_(1 - self.DECAY * rate).sub_(steps, alpha=rate)
        nn.utils.vector_to_parameters(moved, self.kernels)
        self.adam.param_groups[0]["lr"] = self.ADAM_RATE * rate
        self.adam.step()
