"""What eager code may do and a traced graph may not."""

import torch
from torch import Tensor


def _in_one_graph() -> bool:
    from .compiling import is_fullgraph

    return is_fullgraph()


def can_read_back(tensor: Tensor) -> bool:
    """Whether code may branch on the values of `tensor`. A whole graph forbids it, and a meta tensor has none."""
    if not torch.jit.is_scripting():
        if torch.compiler.is_exporting() or tensor.is_meta:
            return False
        return not (torch.compiler.is_dynamo_compiling() and _in_one_graph())
    return True
