"""Host memory for batches, and moving them to the device and back with as few waits as may be."""

import ctypes
import mmap
import sys
from collections.abc import Sequence
from functools import cache
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

ALIGNMENT = 8  # In bytes: enough for any type.
HUGE_PAGE = 2**21  # In bytes.


def in_huge_pages(fresh: Tensor) -> Tensor:
    """Return `fresh`, a new tensor that nothing has written to, after asking Linux to give it huge pages.

    Without them, page faults in the tensors that hold a whole clip are a tenth of the work on a CPU.
    """
    if sys.platform != "linux" or torch.compiler.is_compiling() or torch.jit.is_tracing():
        return fresh
    is_plain = type(fresh) is Tensor and not torch._C._functorch.is_functorch_wrapped_tensor(fresh)
    if is_plain and fresh.is_cpu and fresh.nbytes >= 2 * HUGE_PAGE:
        skipped = -fresh.data_ptr() % HUGE_PAGE
        start, length = fresh.data_ptr() + skipped, (fresh.nbytes - skipped) // HUGE_PAGE * HUGE_PAGE
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(length), mmap.MADV_HUGEPAGE)
    return fresh


@cache
def _upload_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


def staging(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
    """Return an empty tensor on the host from which `upload` is quickest to `device`."""
    empty = torch.empty(*shape, dtype=dtype, device="cpu", pin_memory=device.type == "cuda")
    return in_huge_pages(empty) if device.type == "cpu" else empty


def upload(staged: Tensor, device: torch.device) -> Tensor:
    """Return a tensor on `device`. The host does not wait, and a GPU goes on with its queued work during the copy."""
    if device.type != "cuda" or not staged.is_cpu:
        return staged.to(device)
    with torch.cuda.stream(_upload_stream(device)):
        arrived = staged.to(device, non_blocking=True)
    current = torch.cuda.current_stream(device)
    current.wait_stream(_upload_stream(device))
    arrived.record_stream(current)
    return arrived


def send(table: np.ndarray, device: torch.device) -> Tensor:
    """Return a small table on `device`, without waiting for the work that is queued there."""
    return torch.from_numpy(table).to(device, non_blocking=True)


def read_back(*tensors: Tensor) -> list[np.ndarray]:
    """Return contiguous copies of `tensors`, which lie on one device, after a single wait for it."""
    device = tensors[0].device
    starts = [0, *accumulate(-(-tensor.nbytes // ALIGNMENT) * ALIGNMENT for tensor in tensors)]
    buffer = staging([starts[-1]], torch.uint8, device)
    for start, tensor in zip(starts, tensors, strict=False):
        buffer[start : start + tensor.nbytes].view(tensor.dtype).view(tensor.shape).copy_(tensor.detach(), True)
    if device.type == "cuda":
        torch.cuda.current_stream(device).synchronize()
    data = buffer.numpy()
    return [
        data[start : start + tensor.nbytes].view(str(tensor.dtype).removeprefix("torch.")).reshape(tensor.shape)
        for start, tensor in zip(starts, tensors, strict=False)
    ]
