"""What the fits of all convolutional networks share: the initial weights, the learning rate and the optimiser."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from ..fusion.network import Convolution


def initialise_weights(network: nn.Module, generator: torch.Generator) -> None:
    """Give the layers that are still zero their initial weights. Those that add to other layers' maps start small."""
    for name, layer in network.named_modules():
        if isinstance(layer, Convolution) and not layer.weight.any():
            gain = 0.1 if name.endswith(("out", "rating", "summary")) else 0.7 if name.endswith("up") else 1.3
            draws = torch.randn(layer.weight.shape, generator=generator) * gain / layer.weight[0].numel() ** 0.5
            layer.weight.data.copy_(draws)
            layer.bias.data.fill_(-3.0 if name.endswith(("first.out", "outline.out")) else 0.0)


def learning_rate(peak: float, step: int, total: int) -> float:
    """Return a rate that rises to its `peak` over the first of `total` steps, and falls to 0 over the last 60%."""
    return peak * min((step + 1) / min(100, 0.1 * total), 1, (total - step) / (0.6 * total))


def orthogonalise(matrices: Tensor) -> Tensor:
    """Bring the singular values of `(n, rows, columns)` wide matrices near 1, by a quintic Newton-Schulz iteration."""
    matrices = matrices / (torch.linalg.vector_norm(matrices, dim=[1, 2], keepdim=True) + 1e-12)
    for _ in range(5):
        gram = matrices @ matrices.mT
        matrices = matrices.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), matrices, beta=3.4445)
    return matrices


class Muon:
    """Steps all kernels at once along their orthogonalised momentum (Jordan et al., 2024), and the rest by Adam.

    `torch.optim.Muon` takes no convolutions, and its operator calls grow with the number of layers.
    """

    MOMENTUM = 0.93  # The share of the momentum that a step keeps.
    WEIGHT_DECAY = 0.03  # A step shrinks the kernels by this share of the learning rate.
    ADAM_RATE = 0.3  # Adam's learning rate, as a share of that of the kernels.
    MIN_OUTPUTS = 8  # A layer with fewer output channels is a last layer, which Adam steps.

    def __init__(self, network: nn.Module) -> None:
        self.network = network.requires_grad_()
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

    def descend(self, loss: Tensor, rate: float, max_norm: float | None = None) -> None:
        """Take a step against the gradient of `loss`, which is first clipped to any `max_norm`."""
        self.network.zero_grad()
        loss.backward()
        if max_norm is not None:
            nn.utils.clip_grad_norm_(self.network.parameters(), max_norm)
        self.step(rate)


def run_steps(network: nn.Module, next_loss: Callable[[], Tensor], steps: int, rate: float) -> None:
    """Fit `network` by `Muon` at a peak `rate`, print the mean loss twenty times, and freeze it."""
    optimiser, losses = Muon(network), []
    for step in range(steps):
        loss = next_loss()
        optimiser.descend(loss, learning_rate(rate, step, steps), max_norm=3.0)
        losses.append(loss.detach())
        if (step + 1) % max(steps // 20, 1) == 0:
            print(f"step {step + 1} of {steps}: loss {torch.stack(losses).mean():.4f}", flush=True)
            losses.clear()
    network.requires_grad_(False)
