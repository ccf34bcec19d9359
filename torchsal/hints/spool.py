"""A list of batches that goes to a temporary file once it is large."""

import os
import weakref
import zlib
from collections.abc import Sequence
from tempfile import TemporaryFile
from typing import IO, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..runtime.transfer import read_back


class _Filed(NamedTuple):
    """Where a tensor's compressed bytes lie in the file."""

    start: int
    length: int
    shape: torch.Size
    dtype: torch.dtype
    device: torch.device


class Spool:
    """Holds rows of tensors on their device, and in a file once they pass `IN_MEMORY` bytes, or `ON_GPU`.

    The latest row stays on the device, since it may be due at once.
    """

    IN_MEMORY = 2**27
    ON_GPU = 2**30

    def __init__(self) -> None:
        self.rows: list[Sequence[Tensor | _Filed]] = []
        self.size = 0
        self.file: IO[bytes] | None = None

    def append(self, tensors: Sequence[Tensor]) -> None:
        latest = [one for one in self.rows[-1] if isinstance(one, Tensor)] if self.rows else []
        self.size += sum(tensor.nbytes for tensor in latest)
        if self.size > (self.IN_MEMORY if tensors[0].is_cpu else self.ON_GPU):
            self.rows[-1] = list(map(self._write, latest, read_back(*latest)))
        self.rows.append(tensors)

    def _write(self, tensor: Tensor, array: np.ndarray) -> _Filed:
        if self.file is None:
            self.file = TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self.file.close)
        level = int(tensor.dtype == torch.int32)  # Labels shrink a hundredfold. The rest would take long to halve.
        start = self.file.seek(0, os.SEEK_END)
        length = self.file.write(zlib.compress(array.data, level))
        return _Filed(start, length, tensor.shape, tensor.dtype, tensor.device)

    def _read(self, filed: _Filed) -> Tensor:
        assert self.file is not None
        self.file.seek(filed.start)
        data = bytearray(zlib.decompress(self.file.read(filed.length)))
        return torch.frombuffer(data, dtype=filed.dtype).view(filed.shape).to(filed.device)

    def __getitem__(self, index: int) -> list[Tensor]:
        return [one if isinstance(one, Tensor) else self._read(one) for one in self.rows[index]]
