"""A list of tensors that goes to a temporary file once it is large."""

import io
from collections.abc import Sequence
from tempfile import SpooledTemporaryFile

import numpy as np
import torch
from torch import Tensor


class Spool(SpooledTemporaryFile[bytes]):
    """Holds rows of tensors, compressed. Use it in a `with` block."""

    IN_MEMORY = 64 * 2**20

    def __init__(self, device: torch.device) -> None:
        super().__init__(self.IN_MEMORY)
        self.device, self.ends = device, [0]

    def add(self, tensors: Sequence[Tensor]) -> None:
        packed = io.BytesIO()
        np.savez_compressed(packed, *(tensor.numpy(force=True) for tensor in tensors))
        self.seek(self.ends[-1])
        self.ends.append(self.ends[-1] + self.write(packed.getvalue()))

    def row(self, index: int) -> list[Tensor]:
        self.seek(self.ends[index])
        with np.load(io.BytesIO(self.read(self.ends[index + 1] - self.ends[index]))) as arrays:
            return [torch.from_numpy(array).to(self.device) for array in arrays.values()]
