"""Finds, on any device, the calls whose result varies from run to run on CUDA."""

import torch
from torch.utils._python_dispatch import TorchDispatchMode

ATOMIC = {"scatter_add", "scatter_reduce", "index_add", "index_reduce", "put", "bincount", "histc", "cumsum"}


class UnorderedSums(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.found = set()

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        out, name = function(*args, **(kwargs or {})), function.overloadpacket.__name__.strip("_")
        adds = name in ATOMIC or (name.startswith("index_put") and args[3:4] == (True,))
        if adds and torch.is_floating_point(out):
            self.found.add(name)
        return out
