"""What eager code may do and a traced graph may not."""

import torch
from torch import Tensor


def _in_one_graph() -> bool:
    from .compiling import is_fullgraph

    return is_fullgraph()


def can_read_back(tensor: Tensor) -> bool:
    """Whether code may branch on the values of `tensor`. Not in a whole graph or a CUDA graph, nor on `meta`."""
    if not torch.jit.is_scripting():
        if torch.compiler.is_exporting() or tensor.is_meta:
            return False
        if torch.compiler.is_dynamo_compiling():
            return not _in_one_graph()
        return not (tensor.is_cuda and torch.cuda.is_current_stream_capturing())
    return True
