"""Stages that work on a model's behalf, and are no part of it."""

from typing import TypeVar

from torch import nn

from ..ops import use_kernels
from ..ops.switch import uses_kernels
from .chunks import set_chunk_size

Helper = TypeVar("Helper", bound=nn.Module)


def configured_like(model: nn.Module, stage: Helper) -> Helper:
    """Give `stage` the choice of kernels and the chunk size of `model`."""
    set_chunk_size(stage, getattr(model, "chunk_size", None) or None)
    return use_kernels(stage, uses_kernels(model))
