"""What eager code may do and a traced graph may not."""

import torch
from torch import Tensor


def can_read_back(tensor: Tensor) -> bool:
    """Whether code may branch on the values of `tensor`. `torch.export` forbids it, and a meta tensor has none."""
    if not torch.jit.is_scripting():
        return not (torch.compiler.is_exporting() or tensor.is_meta)
    return True
