"""The layers of the association's small networks."""

from itertools import pairwise

from torch import nn


class ZeroLinear(nn.Linear):
    """A linear layer that starts at zero and frozen, so that building it draws no random numbers."""

    def reset_parameters(self) -> None:
        for parameter in self.parameters():
            parameter.requires_grad_(False).zero_()


def mlp(*widths: int) -> nn.Sequential:
    """Return linear layers from the first of these `widths` to the last, with a ReLU between any two."""
    layers = [layer for pair in pairwise(widths) for layer in (ZeroLinear(*pair), nn.ReLU())]
    return nn.Sequential(*layers[:-1])
