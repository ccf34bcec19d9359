"""What an operator's arguments must be, and errors that say so in the caller's terms."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

FLOATS = (torch.float32, torch.float64)


class Shaped(NamedTuple):
    """A tensor argument. Each of its `sizes` is a number, or a name that stands for one size in all the arguments.

    A first size of `...` stands for any leading axes, or none.
    """

    sizes: tuple[str, ...]
    dtypes: tuple[torch.dtype, ...]


def floats(sizes: str) -> Shaped:
    return Shaped(tuple(sizes.split()), FLOATS)


def pixels(sizes: str) -> Shaped:
    return Shaped(tuple(sizes.split()), (*FLOATS, torch.uint8))


def int32(sizes: str) -> Shaped:
    return Shaped(tuple(sizes.split()), (torch.int32,))


def int64(sizes: str) -> Shaped:
    return Shaped(tuple(sizes.split()), (torch.int64,))


class Limit(NamedTuple):
    """The range of an integer argument or of a named size."""

    least: int
    most: int | None = None


def _check_tensor(name: str, value: Any, expected: Shaped, known: dict[str, int]) -> None:
    """Check one argument, and add the sizes that it names to those `known`."""
    if not isinstance(value, Tensor):
        raise ValueError(f"expected {name} as a torch.Tensor, got {type(value).__name__}")
    sizes, shape = expected.sizes, tuple(value.shape)
    if sizes[0] == "...":
        sizes, shape = sizes[1:], shape[1 - len(sizes) :]
    wanted = [int(size) if size.isdigit() else known.get(size) for size in sizes]
    if len(shape) != len(wanted) or any(w not in (None, size) for w, size in zip(wanted, shape, strict=True)):
        layout = ", ".join(f"{size}={known[size]}" if size in known else size for size in expected.sizes)
        raise ValueError(f"expected {name} of shape ({layout}), got {tuple(value.shape)}")
    if value.dtype not in expected.dtypes:
        raise ValueError(f"expected {name} of dtype {' or '.join(map(str, expected.dtypes))}, got {value.dtype}")
    known.update((size, found) for size, found in zip(sizes, shape, strict=True) if not size.isdigit())


def check_arguments(given: Mapping[str, Any], rules: Mapping[str, Shaped | Limit]) -> None:
    """Raise a `ValueError` unless the arguments follow `rules`, on one device and with one floating type."""
    known: dict[str, int] = {}
    tensors: dict[str, Tensor] = {}
    for name, rule in rules.items():
        if isinstance(rule, Shaped):
            _check_tensor(name, given[name], rule, known)
            tensors[name] = given[name]
            continue
        value = known[name] if name in known else given[name]
        if value < rule.least or (rule.most is not None and value > rule.most):
            span = f"at least {rule.least}" if rule.most is None else f"from {rule.least} to {rule.most}"
            raise ValueError(f"expected {name} to be {span}, got {value}")
    if len({tensor.device for tensor in tensors.values()}) > 1:
        places = ", ".join(f"{name} on {tensor.device}" for name, tensor in tensors.items())
        raise ValueError(f"expected all tensors on one device, got {places}")
    types = {name: tensor.dtype for name, tensor in tensors.items() if tensor.is_floating_point()}
    if len(set(types.values())) > 1:
        raise ValueError(f"expected one floating type, got {', '.join(f'{n} as {t}' for n, t in types.items())}")
