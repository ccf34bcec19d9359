"""Whether operators take their kernels or their torch references, when called and when scripted."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any, Self, TypeVar

import torch
from torch import Tensor, nn

from .native import CPU_FAULT, gpu_has_kernels

Model = TypeVar("Model", bound=nn.Module)

_thread = threading.local()
_scripts_use_kernels = True


@contextmanager
def references() -> Iterator[None]:
    """Within the block, the operators that this thread calls run their torch references."""
    before = getattr(_thread, "references", False)
    _thread.references = True
    try:
        yield
    finally:
        _thread.references = before


def runs_kernels(tensor: Tensor) -> bool:
    """Whether an operator that is called now, on the device of `tensor`, takes its kernel."""
    if getattr(_thread, "references", False):
        return False
    if tensor.is_cuda and not torch.compiler.is_compiling():
        return gpu_has_kernels(tensor.device.index)
    return not CPU_FAULT and (tensor.is_cpu or tensor.is_cuda or tensor.is_meta)


def scripts_use_kernels() -> bool:
    """Whether `torch.jit.script` now compiles an operator as a call to its kernel."""
    return _scripts_use_kernels and not CPU_FAULT


def script_with_kernels(enabled: bool) -> None:
    """Choose whether `torch.jit.script` compiles operators as kernels or as references, from now on."""
    global _scripts_use_kernels
    if enabled != _scripts_use_kernels:
        _scripts_use_kernels = enabled
        # TorchScript keeps each function and module class that it has compiled, with the other choice inside.
        # It has no public way to forget them.
        torch.jit._state._jit_caching_layer.clear()
        torch.jit._recursive.concrete_type_store = torch.jit._recursive.ConcreteTypeStore()


class Switchable(nn.Module):
    """A module that `use_kernels` can switch to the references, with everything that it calls."""

    def __init__(self) -> None:
        super().__init__()
        self.kernels = True

    def running(self) -> AbstractContextManager[None]:
        """Return the context that applies `self.kernels`. Public methods other than `forward` enter it themselves."""
        return nullcontext() if self.kernels else references()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        with self.running():
            return super().__call__(*args, **kwargs)

    def __prepare_scriptable__(self) -> Self:
        script_with_kernels(self.kernels)
        return self


def use_kernels(module: Model, enabled: bool = True) -> Model:
    """Switch every stage in `module` to the kernels, where they work, or to the torch references. Returns `module`."""
    for part in module.modules():
        if isinstance(part, Switchable):
            part.kernels = enabled
    return module


def uses_kernels(model: nn.Module) -> bool:
    """Return False if `use_kernels` has switched any part of `model` to the references."""
    return all(getattr(part, "kernels", True) for part in model.modules())
