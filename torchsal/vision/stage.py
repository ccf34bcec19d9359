"""The base of every stage."""

from typing import Any

import torch
from torch import Tensor, nn


class Stage(nn.Module):
    """A module that keeps full precision under autocast: sub-pixel flow and small linear systems need it."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not (torch.is_autocast_enabled("cpu") or torch.is_autocast_enabled("cuda")):
            return super().__call__(*args, **kwargs)
        with torch.autocast("cpu", enabled=False), torch.autocast("cuda", enabled=False):
            return super().__call__(*args, **kwargs)


def weight(value: float) -> nn.Parameter:
    """Return one of the method's weights, frozen, so that inference builds no graph until `requires_grad_()`."""
    return nn.Parameter(torch.tensor(float(value)), requires_grad=False)


def seeded_uniform(seed: int, *shape: int) -> Tensor:
    """Return draws in (0, 1) to keep in a buffer, so that every run, device and export sees the same ones."""
    draws = torch.rand(*shape, generator=torch.Generator().manual_seed(seed), device="cpu", dtype=torch.float32)
    return draws.clamp(1e-6, 1 - 1e-6).to(torch.get_default_device())
