"""Loads the kernel libraries, and ties each operator to its torch reference."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

FOLDER = Path(__file__).parent


def _load(name: str) -> str:
    """Return why the library did not load, or nothing."""
    library, record = FOLDER / f"_{name}.so", FOLDER / "_build.json"
    if not library.exists():
        return (record.exists() and json.loads(record.read_text())[name]) or "the package was not built"
    try:
        torch.ops.load_library(str(library))
    except OSError as error:
        return f"{library.name} does not load: {error.__cause__ or error}"
    return ""


_CPU_FAULT = _load("cpu")
_CUDA_FAULT = f"they need the CPU kernels, and {_CPU_FAULT}" if _CPU_FAULT else _load("cuda")


def kernel_status() -> dict[str, Any]:
    """Say which kernel libraries are loaded, and why the others are not."""
    return {
        "cpu_kernels": not _CPU_FAULT,
        "cuda_kernels": not _CUDA_FAULT,
        "cpu_reason": _CPU_FAULT or "loaded",
        "cuda_reason": _CUDA_FAULT or "loaded",
    }


class Operator(nn.Module):
    """Calls a kernel, or its torch reference where `native` is false.

    `native` is a TorchScript constant, so a scripted module holds only the branch that it takes.
    """

    __constants__ = ("native",)

    def __init__(self) -> None:
        super().__init__()
        self.native = not _CPU_FAULT


def use_kernels(module: nn.Module, enabled: bool = True) -> nn.Module:
    """Switch every operator in `module` to its kernel, where loaded, or to its torch reference. Returns `module`."""
    for part in module.modules():
        if isinstance(part, Operator):
            part.native = enabled and not _CPU_FAULT
    return module


def register(
    name: str, reference: Callable[..., Any], fake: Callable[..., Any], differentiated: Callable[..., Any] | None = None
) -> None:
    """Complete the operator `torchsal::name`.

    Args:
        name: as in `csrc/operators.h`.
        reference: the same function in torch. It serves devices that have no kernel.
        fake: returns empty outputs of the right shape.
        differentiated: the function that the backward pass runs again and differentiates, so that only the inputs
            are kept in between. `reference` by default.
    """
    if _CPU_FAULT:
        return
    function = differentiated or reference

    def keep(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(*(value if isinstance(value, Tensor) else None for value in inputs))
        ctx.plain = [None if isinstance(value, Tensor) else value for value in inputs]

    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        inputs = [plain if saved is None else saved for saved, plain in zip(ctx.saved_tensors, ctx.plain, strict=True)]

        def call(wanted: dict[int, Tensor]) -> Any:
            return function(*(wanted.get(index, value) for index, value in enumerate(inputs)))

        _, pull = torch.func.vjp(call, {i: inputs[i] for i, needed in enumerate(ctx.needs_input_grad) if needed})[:2]
        (found,) = pull(gradients if len(gradients) > 1 else gradients[0])
        return tuple(found.get(index) for index in range(len(inputs)))

    qualified = f"torchsal::{name}"
    torch.library.register_fake(qualified, fake)
    torch.library.impl(qualified, "CompositeExplicitAutograd", reference)
    torch.library.register_autograd(qualified, backward, setup_context=keep)
