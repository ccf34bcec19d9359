"""Ties a kernel to its torch reference, which is its specification, its fallback and its backward pass."""

import functools
import inspect
from collections.abc import Callable, Sequence
from itertools import zip_longest
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from .native import CPU_FAULT, gpu_has_kernels
from .signature import Limit, Shaped, check_arguments
from .switch import runs_kernels, scripts_use_kernels

Function = TypeVar("Function", bound=Callable[..., Any])
Shortcut = Callable[..., Sequence[Tensor | None] | None]
"""From which inputs need a gradient, the inputs and the output's gradient to the first inputs' gradients."""


def pulled_back(function: Callable[..., Tensor], gradient: Tensor, *inputs: Tensor) -> tuple[Tensor, ...]:
    """Return the gradients of `inputs`, given that of `function` of them. It is a backward kernel's reference."""
    return tuple(found.contiguous() for found in torch.func.vjp(function, *inputs)[1](gradient))


def _register_backward(name: str, function: Callable[..., Any], shortcut: Shortcut | None) -> None:
    """Run `function` again and differentiate it, so that only the inputs are kept between the two passes."""

    def keep(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(*(value if isinstance(value, Tensor) else None for value in inputs))
        ctx.plain = [None if isinstance(value, Tensor) else value for value in inputs]

    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        inputs = [plain if saved is None else saved for saved, plain in zip(ctx.saved_tensors, ctx.plain, strict=True)]
        if shortcut is not None and runs_kernels(inputs[0]) and not torch.is_grad_enabled():
            given = shortcut(ctx.needs_input_grad, *inputs, *gradients)
            if given is not None:
                pairs = zip_longest(given, ctx.needs_input_grad)
                return tuple(one if needed else None for one, needed in pairs)

        def call(wanted: dict[int, Tensor]) -> Any:
            return function(*(wanted.get(index, value) for index, value in enumerate(inputs)))

        _, pull = torch.func.vjp(call, {i: inputs[i] for i, needed in enumerate(ctx.needs_input_grad) if needed})[:2]
        (found,) = pull(gradients if len(gradients) > 1 else gradients[0])
        return tuple(found.get(index) for index in range(len(inputs)))

    torch.library.register_autograd(f"torchsal::{name}", backward, setup_context=keep)


def _register_no_gradient(name: str) -> None:
    def mark(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
        ctx.mark_non_differentiable(*output)

    torch.library.register_autograd(f"torchsal::{name}", lambda *_: None, setup_context=mark)


def _register_fallback(name: str, reference: Callable[..., Any]) -> None:
    """Serve the devices for which no kernel is registered. A saved model's first call on a GPU also comes here."""

    def fallback(first: Tensor, *others: Any) -> Any:
        if first.is_cuda and gpu_has_kernels(first.device.index):  # That has loaded them.
            return getattr(torch.ops.torchsal, name)(first, *others)
        return reference(first, *others)

    torch.library.impl(f"torchsal::{name}", "CompositeExplicitAutograd", fallback)


def operator(
    reference: Callable[..., Any],
    fake: Callable[..., Any],
    differentiated: Callable[..., Any] | None = None,
    backward: Shortcut | None = None,
    has_gradient: bool = True,
    **rules: Shaped | Limit,
) -> Callable[[Function], Function]:
    """Decorate the function that calls the kernel of its own name, as `csrc/operators.h` declares it.

    The result checks its arguments, and then calls either that function or `reference`.

    Args:
        reference: the same function in torch, with the same arguments and defaults.
        fake: returns empty outputs of the right shape.
        differentiated: what the backward pass differentiates, if not `reference`.
        backward: a cheaper way to a first derivative, which may decline by returning `None`.
        has_gradient: if not, none of its several outputs asks for one. `reference` must see to that itself.
        rules: for the arguments, and then for the sizes that they name.
    """

    def decorate(kernel: Function) -> Function:
        name, signature = kernel.__name__, inspect.signature(kernel)
        names = list(signature.parameters)
        defaults = {key: part.default for key, part in signature.parameters.items() if part.default is not part.empty}
        if not CPU_FAULT:
            torch.library.register_fake(f"torchsal::{name}", fake)
            _register_fallback(name, reference)
            if has_gradient:
                _register_backward(name, differentiated or reference, backward)
            else:
                _register_no_gradient(name)

        @functools.wraps(kernel)
        def call(*args: Any, **kwargs: Any) -> Any:
            if not torch.compiler.is_compiling():
                given = defaults | dict(zip(names, args, strict=False)) | kwargs
                if {*given} != {*names}:
                    signature.bind(*args, **kwargs)  # It raises Python's usual error.
                check_arguments(given, rules)
            first = args[0] if args else kwargs[names[0]]
            return (kernel if runs_kernels(first) else reference)(*args, **kwargs)

        vars(call).update(
            reference=reference, __prepare_scriptable__=lambda: kernel if scripts_use_kernels() else reference
        )
        return cast(Function, call)

    return decorate
