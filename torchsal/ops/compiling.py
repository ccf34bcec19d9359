"""How `torch.compile` was called. Importing this loads the compiler, so it is imported only during a compilation."""

import torch
from torch._dynamo.symbolic_convert import InstructionTranslator  # torch has no public way to ask.


@torch.compiler.assume_constant_result
def is_fullgraph() -> bool:
    """Whether `torch.compile` was given `fullgraph=True`. Without that, it may break the graph to read a value."""
    return bool(InstructionTranslator.current_tx().one_graph)
