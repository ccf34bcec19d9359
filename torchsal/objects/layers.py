"""The layers of the association's small networks."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class Dense(nn.Module):
    """A linear layer that starts at zero and frozen, so that building it draws no random numbers."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(outputs, inputs), requires_grad=False)
        self.bias = nn.Parameter(torch.zeros(outputs), requires_grad=False)

    def forward(self, values: Tensor) -> Tensor:
        return F.linear(values, self.weight, self.bias)


def perceptron(*widths: int) -> nn.Sequential:
    """Return dense layers from the first of these `widths` to the last, with a ReLU between any two."""
    layers = [layer for pair in pairwise(widths) for layer in (Dense(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])
