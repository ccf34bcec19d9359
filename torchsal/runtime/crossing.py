"""Moving batches between the host and the device, with as few waits as may be."""

from collections.abc import Sequence
from functools import cache
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from .pages import in_huge_pages

ALIGNMENT = 8  # In bytes: enough for any type.


@cache
def _upload_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)


class Upload:
    """Sends `frames` to `device` as one tensor. To a GPU they go from pinned memory, while that computes."""

    def __init__(self, frames: Sequence[Tensor], device: torch.device) -> None:
        self.arrived: torch.cuda.Event | None = None
        if device.type != "cuda" or not frames[0].is_cpu:
            self.batch = torch.stack(list(frames)).to(device)
            return
        pinned = torch.empty(len(frames), *frames[0].shape, dtype=frames[0].dtype, device="cpu", pin_memory=True)
        torch.stack(list(frames), out=pinned)
        with torch.cuda.stream(_upload_stream(device)):
            self.batch = pinned.to(device, non_blocking=True)
        self.arrived = _upload_stream(device).record_event()

    def result(self) -> Tensor:
        """Return the batch, for use on the current stream. The host does not wait."""
        if self.arrived is not None:
            stream = torch.cuda.current_stream(self.batch.device)
            stream.wait_event(self.arrived)
            self.batch.record_stream(stream)
        return self.batch


def send(table: np.ndarray, device: torch.device) -> Tensor:
    """Return a small table on `device`, without waiting for the work that is queued there."""
    return torch.from_numpy(table).to(device, non_blocking=True)


def read_back(*tensors: Tensor) -> list[np.ndarray]:
    """Return contiguous copies of `tensors`, which lie on one device, after a single wait for it."""
    device = tensors[0].device
    starts = [0, *accumulate(-(-tensor.nbytes // ALIGNMENT) * ALIGNMENT for tensor in tensors)]
    buffer = torch.empty(starts[-1], dtype=torch.uint8, device="cpu", pin_memory=device.type == "cuda")
    if device.type == "cpu":
        in_huge_pages(buffer)
    for start, tensor in zip(starts, tensors, strict=False):
        buffer[start : start + tensor.nbytes].view(tensor.dtype).view(tensor.shape).copy_(tensor.detach(), True)
    if device.type == "cuda":
        torch.cuda.current_stream(device).synchronize()
    data = buffer.numpy()
    return [
        data[start : start + tensor.nbytes].view(str(tensor.dtype).removeprefix("torch.")).reshape(tensor.shape)
        for start, tensor in zip(starts, tensors, strict=False)
    ]
