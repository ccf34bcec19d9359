"""What an operator's arguments must be, and errors that say so in the caller's terms."""

from collections.abc import Mapping
from typing import Any, NamedTuple, NoReturn

import torch
from torch import Tensor

FLOATS = (torch.float32, torch.float64)


class Shaped(NamedTuple):
    """A tensor argument. Each of its `sizes` is a number, or a name that stands for one size in all the arguments.

    A first size of `...` stands for any leading axes, or none.
    """

    sizes: tuple[int | str, ...]
    dtypes: tuple[torch.dtype, ...]


def _sizes(text: str) -> tuple[int | str, ...]:
    return tuple(int(size) if size.isdigit() else size for size in text.split())


def floats(sizes: str) -> Shaped:
    return Shaped(_sizes(sizes), FLOATS)


def pixels(sizes: str) -> Shaped:
    return Shaped(_sizes(sizes), (*FLOATS, torch.uint8))


def bools(sizes: str) -> Shaped:
    return Shaped(_sizes(sizes), (torch.bool,))


def int32(sizes: str) -> Shaped:
    return Shaped(_sizes(sizes), (torch.int32,))


def int64(sizes: str) -> Shaped:
    return Shaped(_sizes(sizes), (torch.int64,))


class Limit(NamedTuple):
    """The range of an integer argument or of a named size."""

    least: int
    most: int | None = None


def _check_tensor(name: str, value: Any, expected: Shaped, known: dict[int | str, int]) -> None:
    """Check one argument, and add the sizes that it names to those `known`."""
    if type(value) is not Tensor and not isinstance(value, Tensor):
        raise ValueError(f"expected {name} as a torch.Tensor, got {type(value).__name__}")
    sizes, shape, before = expected.sizes, value.shape, {**known}
    if sizes[0] == "...":
        sizes, shape = sizes[1:], shape[1 - len(sizes) :]
    fits = len(shape) == len(sizes)
    for size, actual in zip(sizes, shape, strict=False):
        if type(size) is str and size not in known:
            known[size] = actual
        fits = fits and actual == (known[size] if type(size) is str else size)
    if not fits:
        layout = ", ".join(f"{size}={before[size]}" if size in before else str(size) for size in expected.sizes)
        raise ValueError(f"expected {name} of shape ({layout}), got {tuple(value.shape)}")
    if value.dtype not in expected.dtypes:
        raise ValueError(f"expected {name} of dtype {' or '.join(map(str, expected.dtypes))}, got {value.dtype}")


def check_arguments(arguments: Mapping[str, Any], rules: Mapping[str, Shaped | Limit]) -> None:
    """Raise a `ValueError` unless the arguments follow `rules`, on one device and with one floating type.

    It runs before every operator, so it makes few calls of its own.
    """
    known: dict[int | str, int] = {}
    tensors: dict[str, Tensor] = {}
    device = dtype = None
    is_mixed = False
    for name, rule in rules.items():
        if type(rule) is Limit:
            value = known[name] if name in known else arguments[name]
            if value < rule.least or (rule.most is not None and value > rule.most):
                span = f"at least {rule.least}" if rule.most is None else f"from {rule.least} to {rule.most}"
                raise ValueError(f"expected {name} to be {span}, got {value}")
        elif type(rule) is Shaped:
            tensor = tensors[name] = arguments[name]
            _check_tensor(name, tensor, rule, known)
            is_float = tensor.dtype in FLOATS
            device, dtype = device or tensor.device, dtype or (tensor.dtype if is_float else None)
            is_mixed |= tensor.device != device or (is_float and tensor.dtype != dtype)
    if is_mixed:
        _raise_mismatch(tensors)


def _raise_mismatch(tensors: dict[str, Tensor]) -> NoReturn:
    if len({tensor.device for tensor in tensors.values()}) > 1:
        places = ", ".join(f"{name} on {tensor.device}" for name, tensor in tensors.items())
        raise ValueError(f"expected all tensors on one device, got {places}")
    types = ", ".join(f"{name} as {tensor.dtype}" for name, tensor in tensors.items() if tensor.is_floating_point())
    raise ValueError(f"expected one floating type, got {types}")
