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
"""A backward pass. It takes which inputs need a gradient, the inputs, and the output's gradient.

It returns the gradients of the first few inputs, or `None` to decline.
"""


def pulled_back(function: Callable[..., Tensor], gradient: Tensor, *inputs: Tensor) -> tuple[Tensor, ...]:
    """Return the gradients of `inputs`, from the `gradient` of `function(*inputs)`, for a backward reference."""
    return tuple(grad.contiguous() for grad in torch.func.vjp(function, *inputs)[1](gradient))


def like_first(first: Tensor, *_: Any) -> Tensor:
    """The `fake` of an operator whose output has the shape and type of its first argument."""
    return first.new_empty(first.shape)


def _register_backward(name: str, function: Callable[..., Any], shortcut: Shortcut | None) -> None:
    """Run `function` again and differentiate it, so that only the inputs are kept between the two passes."""

    def keep(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.save_for_backward(*(value if isinstance(value, Tensor) else None for value in inputs))
        ctx.plain = [None if isinstance(value, Tensor) else value for value in inputs]

    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        inputs = [plain if saved is None else saved for saved, plain in zip(ctx.saved_tensors, ctx.plain, strict=True)]
        if shortcut is not None and runs_kernels(inputs[0]) and not torch.is_grad_enabled():
            leading = shortcut(ctx.needs_input_grad, *inputs, *gradients)
            if leading is not None:
                pairs = zip_longest(leading, ctx.needs_input_grad)
                return tuple(grad if needed else None for grad, needed in pairs)

        def call(wanted: dict[int, Tensor]) -> Any:
            return function(*(wanted.get(index, value) for index, value in enumerate(inputs)))

        _, pull = torch.func.vjp(call, {i: inputs[i] for i, needed in enumerate(ctx.needs_input_grad) if needed})[:2]
        (grads,) = pull(gradients if len(gradients) > 1 else gradients[0])
        return tuple(grads.get(index) for index in range(len(inputs)))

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
        has_gradient: if false, the kernel's outputs are marked as not differentiable. `reference` must detach its own.
        rules: the shape or range of each argument, and then the ranges of the sizes that those shapes name.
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
                arguments = defaults | dict(zip(names, args, strict=False)) | kwargs
                if {*arguments} != {*names}:
                    signature.bind(*args, **kwargs)  # It raises Python's usual error.
                check_arguments(arguments, rules)
            first = args[0] if args else kwargs[names[0]]
            return (kernel if runs_kernels(first) else reference)(*args, **kwargs)

        vars(call).update(
            reference=reference, __prepare_scriptable__=lambda: kernel if scripts_use_kernels() else reference
        )
        return cast(Function, call)

    return decorate
