"""A list of batches that goes to a temporary file once it is large."""

import os
import weakref
import zlib
from collections.abc import Sequence
from tempfile import TemporaryFile
from typing import IO, NamedTuple

import torch
from torch import Tensor

from ..runtime.crossing import read_back


class _Filed(NamedTuple):
    """Where a tensor's compressed bytes lie in the file."""

    start: int
    length: int
    shape: torch.Size
    dtype: torch.dtype
    device: torch.device


class Spool:
    """Holds rows of tensors: on their device up to `IN_MEMORY` bytes, and the rest compressed in a file."""

    IN_MEMORY = 192 * 2**20

    def __init__(self) -> None:
        self.rows: list[Sequence[Tensor | _Filed]] = []
        self.size = 0
        self.file: IO[bytes] | None = None

    def append(self, tensors: Sequence[Tensor]) -> None:
        self.size += sum(tensor.nbytes for tensor in tensors)
        if self.size <= self.IN_MEMORY:
            self.rows.append(tensors)
            return
        if self.file is None:
            self.file = TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self.file.close)
        row = []
        for tensor, array in zip(tensors, read_back(*tensors), strict=True):
            start = self.file.seek(0, os.SEEK_END)
            length = self.file.write(zlib.compress(array.data, 1))
            row.append(_Filed(start, length, tensor.shape, tensor.dtype, tensor.device))
        self.rows.append(row)

    def _read(self, filed: _Filed) -> Tensor:
        assert self.file is not None
        self.file.seek(filed.start)
        data = bytearray(zlib.decompress(self.file.read(filed.length)))
        return torch.frombuffer(data, dtype=filed.dtype).view(filed.shape).to(filed.device)

    def __getitem__(self, index: int) -> list[Tensor]:
        return [one if isinstance(one, Tensor) else self._read(one) for one in self.rows[index]]
