"""Opening the fusions of version 0.3.0, which read fewer planes."""

from typing import Any

import torch

NEWER_CHANNELS = {
    "first.network.stem.weight": (53, 53, 3),
    "second.network.stem.weight": (42, 26, 4),
    "second.outline.stem.weight": (20, 20, 2),
}
"""For each layer that reads planes: its inputs in version 0.3.0, where the newer channels lie, and their number."""


def add_newer_planes(state: dict[str, Any], prefix: str) -> None:
    """Give an older fusion at `prefix` weights of zero for the newer planes, so that it decides as it did."""
    for name, (inputs, place, count) in NEWER_CHANNELS.items():
        weight = state.get(prefix + name)
        if weight is not None and weight.shape[1] == inputs:
            zeros = weight.new_zeros(len(weight), count, 1, 1)
            state[prefix + name] = torch.cat([weight[:, :place], zeros, weight[:, place:]], 1)
