"""A list of batches that spills into a temporary file once it is large."""

import os
import weakref
import zlib
from dataclasses import dataclass
from tempfile import TemporaryFile
from typing import IO, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from ..runtime.transfer import read_back

Item = TypeVar("Item")


@dataclass
class _SpilledTensor:
    """Where a tensor's compressed bytes lie in the file."""

    start: int
    length: int
    shape: torch.Size
    dtype: torch.dtype
    device: torch.device


class SpillBuffer(Generic[Item]):
    """A list of tuples of tensors, which may be nested. The latest stays on its device, since it may be due at once."""

    CPU_BYTES = 2**27  # Items on the CPU go to the file once they take more than this many bytes.
    GPU_BYTES = 2**30  # Items on a GPU go to the file once they take more than this many bytes.

    def __init__(self) -> None:
        self.items: list[Item] = []
        self.nbytes = 0
        self.file: IO[bytes] | None = None

    def append(self, item: Item) -> None:
        if tensors := [leaf for leaf in tree_leaves(self.items[-1:]) if isinstance(leaf, Tensor)]:
            self.nbytes += sum(tensor.nbytes for tensor in tensors)
            if self.nbytes > (self.CPU_BYTES if tensors[0].is_cpu else self.GPU_BYTES):
                spilled = map(self._write, tensors, read_back(*tensors))
                self.items[-1] = tree_map_only(Tensor, lambda _: next(spilled), self.items[-1])
        self.items.append(item)

    def _write(self, tensor: Tensor, array: np.ndarray) -> _SpilledTensor:
        if self.file is None:
            self.file = TemporaryFile()  # noqa: SIM115
            weakref.finalize(self, self.file.close)
        level = int(tensor.dtype == torch.int32)  # Labels shrink a hundredfold. The rest would take long to halve.
        start = self.file.seek(0, os.SEEK_END)
        length = self.file.write(zlib.compress(array.data, level))
        return _SpilledTensor(start, length, tensor.shape, tensor.dtype, tensor.device)

    def _read(self, spilled: _SpilledTensor) -> Tensor:
        assert self.file is not None
        self.file.seek(spilled.start)
        data = bytearray(zlib.decompress(self.file.read(spilled.length)))
        return torch.frombuffer(data, dtype=spilled.dtype).view(spilled.shape).to(spilled.device)

    def __getitem__(self, index: int) -> Item:
        return tree_map_only(_SpilledTensor, self._read, self.items[index])
