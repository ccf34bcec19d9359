"""What the fits of all networks share: the values in a mask, the schedule and the initial weights."""

from typing import NamedTuple

import torch
from torch import nn

from ..fusion.network import Convolution

COVERED = 254
"""The value in a uint8 mask of a pixel that an object covers wholly. A lower one is a share of that."""
UNLABELLED = 255
"""The value in a uint8 mask of a pixel whose truth is not known."""


class FitSchedule(NamedTuple):
    """How long a fit takes, and how fast it learns.

    Attributes:
        batches: the number of batches of clips.
        steps: the number of optimiser steps after each batch.
        frames: the number of frames in a step.
        buffered_frames: the most labelled frames of a batch that go into the replay buffer.
        buffer_bytes: the size of the replay buffer.
        rate: the highest learning rate. It rises over the first steps, and falls to 0 over the last 60%.
    """

    batches: int
    steps: int
    frames: int
    buffered_frames: int
    buffer_bytes: float
    rate: float

    def learning_rate(self, step: int) -> float:
        total = self.batches * self.steps
        return self.rate * min((step + 1) / min(100, 0.1 * total), 1, (total - step) / (0.6 * total))


def initialise_weights(network: nn.Module, generator: torch.Generator) -> None:
    """Give the layers that are still zero their initial weights. Those that add to other layers' maps start small."""
    for name, layer in network.named_modules():
        if isinstance(layer, Convolution) and not layer.weight.any():
            gain = 0.1 if name.endswith(("out", "rating", "summary")) else 0.7 if name.endswith("up") else 1.3
            draws = torch.randn(layer.weight.shape, generator=generator) * gain / layer.weight[0].numel() ** 0.5
            layer.weight.data.copy_(draws)
            layer.bias.data.fill_(-3.0 if name.endswith(("first.out", "outline.out")) else 0.0)


def has_fast_bfloat16(device: str) -> bool:
    return device == "cuda" or torch.cpu._is_avx512_bf16_supported()
