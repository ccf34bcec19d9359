"""Checks on what a stage returns. They look at types and shapes alone, so nothing is read back from the device."""

from typing import Any

import torch
from torch import Tensor


def _expected(stage: str, wanted: str, got: str) -> str:
    return f"expected the {stage} stage to return {wanted}, got {got}; see docs/stages.md"


def check_type(stage: str, value: object, *kinds: Any) -> None:
    """Raise unless `value` is a named tuple with the fields of its kind, or for several `kinds` a tuple of those.

    TorchScript checks types as it compiles, so this is for eager code only.
    """
    parts = value if len(kinds) > 1 and isinstance(value, tuple) else (value,)
    fits = len(parts) == len(kinds) and all(
        set(kind._fields) <= set(getattr(part, "_fields", ())) for part, kind in zip(parts, kinds, strict=True)
    )
    if not fits:
        wanted = " and ".join(f"{kind.__module__}.{kind.__name__}" for kind in kinds)
        raise ValueError(_expected(stage, wanted, " and ".join(type(part).__name__ for part in parts)))


def check_output(
    stage: str, layout: str, value: Tensor, sizes: list[int], like: Tensor, dtype: torch.dtype | None
) -> None:
    """Raise unless `value` is the tensor that a stage should have returned.

    Args:
        stage: the name of its slot.
        layout: what the tensor is, for the message, such as "saliency (B, T, N)".
        sizes: of the axes, where -1 is any but 0.
        like: any tensor on the right device.
        dtype: the right one, or `None` for any floats.
    """
    if not isinstance(value, Tensor):
        raise ValueError(_expected(stage, f"{layout} as a tensor", type(value).__name__))
    fits = value.dim() == len(sizes) and value.numel() > 0
    for axis, size in enumerate(sizes):
        fits = fits and (size == -1 or size == value.shape[axis])
    if not fits:
        here = ", ".join(["any" if size == -1 else str(size) for size in sizes])
        raise ValueError(_expected(stage, f"{layout}, here [{here}]", f"{list(value.shape)}"))
    if dtype is None:
        if not value.is_floating_point():
            raise ValueError(_expected(stage, f"{layout} as floats", f"{value.dtype}"))
    elif value.dtype != dtype:
        raise ValueError(_expected(stage, f"{layout} as {dtype}", f"{value.dtype}"))
    if value.device != like.device:
        raise ValueError(_expected(stage, f"{layout} on {like.device}", f"one on {value.device}"))
