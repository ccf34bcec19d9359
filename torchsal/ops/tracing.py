"""What eager code may do and a traced graph may not."""

import torch


def can_read_back() -> bool:
    """Whether code may branch on a tensor's value, which `torch.export` forbids."""
    if not torch.jit.is_scripting():
        return not torch.compiler.is_exporting()
    return True
