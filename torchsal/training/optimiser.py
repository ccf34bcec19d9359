"""Muon (Jordan et al., 2024), for all of a small network's convolutions at once."""

import torch
from torch import Tensor, nn


def orthogonalise(matrices: Tensor, steps: int = 5) -> Tensor:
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

    MOMENTUM = 0.93  # The share of the momentum that a step keeps.
    WEIGHT_DECAY = 0.03  # A step shrinks the kernels by this share of the learning rate.
    ADAM_RATE = 0.3  # Adam's learning rate, as a share of that of the kernels.
    MIN_OUTPUTS = 8  # A layer with fewer output channels counts as a last layer.

    def __init__(self, network: nn.Module) -> None:
        weights = list(network.parameters())
        self.kernels = [weight for weight in weights if weight.dim() == 4 and len(weight) >= self.MIN_OUTPUTS]
        others = [weight for weight in weights if not any(weight is kernel for kernel in self.kernels)]
        self.adam = torch.optim.Adam(others, betas=(0.9, 0.99), fused=others[0].is_cuda)
        # All kernels lie in one table, padded with zeros, which `orthogonalise` leaves as they are.
        rows, columns = (max(kernel.flatten(1).shape[axis] for kernel in self.kernels) for axis in (0, 1))
        table = torch.arange(len(self.kernels) * rows * columns, device=weights[0].device).view(-1, rows, columns)
        self.regions = [(n, slice(len(kernel)), slice(kernel[0].numel())) for n, kernel in enumerate(self.kernels)]
        self.indices = torch.cat([table[region].flatten() for region in self.regions])
        self.momentum = torch.zeros_like(table, dtype=weights[0].dtype)

    @torch.no_grad()
    def step(self, rate: float) -> None:
        grads = [torch.zeros_like(kernel) if kernel.grad is None else kernel.grad for kernel in self.kernels]
        gradients = torch.zeros_like(self.momentum).put_(self.indices, torch.cat([grad.flatten() for grad in grads]))
        self.momentum.lerp_(gradients, 1 - self.MOMENTUM)
        table = gradients.lerp_(self.momentum, self.MOMENTUM)
        if table.is_cpu:  # There the padding costs more than the calls.
            steps = torch.cat([orthogonalise(table[region][None]).flatten() for region in self.regions])
        else:
            steps = orthogonalise(table).take(self.indices)
        updated = nn.utils.parameters_to_vector(self.kernels).mul_(1 - self.WEIGHT_DECAY * rate).sub_(steps, alpha=rate)
        nn.utils.vector_to_parameters(updated, self.kernels)
        self.adam.param_groups[0]["lr"] = self.ADAM_RATE * rate
        self.adam.step()
