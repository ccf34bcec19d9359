"""The base of every stage."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from ..ops.switch import Switchable

Module = TypeVar("Module", bound=nn.Module)


def _without_autocast(device: str) -> AbstractContextManager[object]:
    return torch.autocast(device, enabled=False) if torch.is_autocast_enabled(device) else nullcontext()


class Stage(Switchable):
    """A module that keeps full precision, under autocast too: sub-pixel flow and small linear systems need it.

    A class attribute in capitals is a threshold of the method. Set it on an instance or in a subclass to try another.
    """

    def __init_subclass__(cls: Any) -> None:
        super().__init_subclass__()
        cls.__constants__ = [*getattr(cls, "__constants__", ()), *filter(str.isupper, vars(cls))]  # For TorchScript.

    @contextmanager
    def running(self) -> Iterator[None]:
        with super().running():
            if not torch.is_autocast_enabled("cpu") and not torch.is_autocast_enabled("cuda"):
                yield
                return
            with _without_autocast("cpu"), _without_autocast("cuda"):
                yield


def weight(value: float) -> nn.Parameter:
    """Return one of the method's weights, frozen, so that inference builds no graph until `requires_grad_()`."""
    return nn.Parameter(torch.tensor(float(value)), requires_grad=False)


def make_constant(module: Module) -> Module:
    """Turn the parameters of `module` into constants, which no model's parameters or state dict list. Returns it."""
    for part in module.modules():
        for name, values in list(part.named_parameters(recurse=False)):
            delattr(part, name)
            part.register_buffer(name, values.detach(), persistent=False)
    return module


def seeded_uniform(seed: int, *shape: int) -> Tensor:
    """Return draws in (0, 1) to keep in a buffer, so that every run, device and export sees the same ones."""
    draws = torch.rand(*shape, generator=torch.Generator().manual_seed(seed), device="cpu", dtype=torch.float32)
    return draws.clamp(1e-6, 1 - 1e-6).to(torch.get_default_device())
