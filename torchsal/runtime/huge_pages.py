"""Huge pages for the tensors that hold a whole clip. Without them, page faults are a tenth of the work on a CPU."""

import ctypes
import mmap
import sys

import torch
from torch import Tensor

HUGE_PAGE = 2**21


def in_huge_pages(fresh: Tensor) -> Tensor:
    """Return `fresh`, a new tensor that nothing has written to, after asking Linux to give it huge pages."""
    if sys.platform != "linux" or torch.compiler.is_compiling() or torch.jit.is_tracing():
        return fresh
    is_plain = type(fresh) is Tensor and not torch._C._functorch.is_functorch_wrapped_tensor(fresh)
    if is_plain and fresh.is_cpu and fresh.nbytes >= 2 * HUGE_PAGE:
        skipped = -fresh.data_ptr() % HUGE_PAGE
        start, length = fresh.data_ptr() + skipped, (fresh.nbytes - skipped) // HUGE_PAGE * HUGE_PAGE
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(length), mmap.MADV_HUGEPAGE)
    return fresh
