"""A stand-in for CUDA graphs, so that the logic around them runs on the CPU."""

from contextlib import nullcontext
from itertools import cycle
from unittest.mock import Mock

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from torchsal.runtime import capture, replay


class Tape(TorchDispatchMode):
    """Stands in for a CUDA graph: it runs the same operators again on the same memory, and no Python."""

    def __init__(self):
        super().__init__()
        self.calls, self.replays = [], -1  # The first replay only checks the capture.

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        out = function(*args, **(kwargs or {}))
        self.calls.append((function, args, kwargs or {}, out))
        return out

    def replay(self):
        self.replays += 1
        for function, args, kwargs, out in self.calls:
            for kept, fresh in zip(tree_leaves(out), tree_leaves(function(*args, **kwargs)), strict=True):
                if torch.is_tensor(kept) and kept.data_ptr() != fresh.data_ptr():
                    kept.copy_(fresh)


def use_tapes(monkeypatch):
    """Make the CPU capture as a GPU does. Returns the list that each new `Tape` joins."""
    made = []
    monkeypatch.setattr(torch.cuda, "CUDAGraph", lambda: made.append(Tape()) or made[-1])
    monkeypatch.setattr(torch.cuda, "graph", lambda tape, **_: tape)
    monkeypatch.setattr(torch.cuda, "current_stream", Mock())
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (9, 10))
    for name in ("stream", "device"):
        monkeypatch.setattr(torch.cuda, name, nullcontext)
    streams = cycle([Mock() for _ in range(capture.STREAMS)])
    monkeypatch.setattr(torch.cuda, "Stream", lambda *_, **__: next(streams))
    monkeypatch.setattr(capture, "_idle_event", Mock())
    monkeypatch.setattr(replay, "on_a_gpu", lambda _: True)
    monkeypatch.setattr(replay, "_callers", type(replay._callers)())
    return made
