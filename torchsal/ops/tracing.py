"""What eager code may do and a traced graph may not."""

import torch
from torch import Tensor


def _in_one_graph() -> bool:
    """Whether `torch.compile` was given `fullgraph=True`. Without that, it may break the graph to read a value."""
    from torch._dynamo.symbolic_convert import InstructionTranslator

    return bool(InstructionTranslator.current_tx().one_graph)


# As `torch.compiler.assume_constant_result` does, which would import the compiler.
vars(_in_one_graph)["_dynamo_marked_constant"] = True


def can_read_back(tensor: Tensor) -> bool:
    """Whether code may branch on the values of `tensor`. A whole graph forbids it, and a meta tensor has none."""
    if not torch.jit.is_scripting():
        if torch.compiler.is_exporting() or tensor.is_meta:
            return False
        return not (torch.compiler.is_dynamo_compiling() and _in_one_graph())
    return True
