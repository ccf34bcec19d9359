"""The settings of a model that also hold for the stages that work on its results."""

from typing import NamedTuple, TypeVar

from torch import nn

from ..ops import use_kernels
from ..ops.switch import uses_kernels
from .chunks import set_chunk_size

SHORT_SIDE = 240
"""The size at which the models analyse frames by default, and for which their networks were fitted."""
Module = TypeVar("Module", bound=nn.Module)


class ModelSettings(NamedTuple):
    """Whether a model uses the `kernels`, its `chunk_size`, and the `short_side` and `stride` of its analysis."""

    kernels: bool
    chunk_size: int | None
    short_side: int
    stride: int | None

    @staticmethod
    def of(model: nn.Module) -> "ModelSettings":
        """Read any module's settings. One that lacks a setting gets the default."""
        chunk_size, short_side = getattr(model, "chunk_size", None), getattr(model, "short_side", SHORT_SIDE)
        return ModelSettings(uses_kernels(model), chunk_size or None, short_side, getattr(model, "stride", None))

    def apply(self, stage: Module) -> Module:
        """Give `stage` the choice of kernels and the chunk size, and return it."""
        set_chunk_size(stage, self.chunk_size)
        return use_kernels(stage, self.kernels)
