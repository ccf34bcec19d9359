"""One step as one CUDA graph: a single launch in place of thousands."""

import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten

STREAMS = 32  # The number of streams that torch hands out in turns, for each device and priority.

_one_at_a_time = threading.RLock()
_captured_on: WeakKeyDictionary[torch.cuda.CUDAGraph, torch.cuda.Stream] = WeakKeyDictionary()


@cache
def _idle_event(device: torch.device) -> torch.cuda.Event:
    """Return the event that marks the end of the last replay on `device`."""
    return torch.cuda.Event()


def _unused_stream(graph: torch.cuda.CUDAGraph, device: torch.device) -> torch.cuda.Stream:
    """Return a stream on which no living graph was captured: each frees its stream's cuBLAS workspace when it goes."""
    for _ in range(STREAMS):
        stream = torch.cuda.Stream(device, priority=-1)  # One of the usual priority could be a caller's own.
        if stream not in _captured_on.values():
            _captured_on[graph] = stream
            return stream
    raise RuntimeError(f"{STREAMS} graphs are held already")


@contextmanager
def _exclusive_use(device: torch.device) -> Iterator[torch.cuda.Stream]:
    """Let the graphs of `device` run one after another, whatever their thread and stream. Yields the current stream.

    A graph has one set of buffers.
    """
    with _one_at_a_time, torch.cuda.device(device):
        stream, idle = torch.cuda.current_stream(), _idle_event(device)
        stream.wait_event(idle)
        try:
            yield stream
        finally:
            idle.record(stream)


@contextmanager
def _without_collection() -> Iterator[None]:
    """Collecting garbage could destroy another graph, which would end the capture."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _tensors(leaves: list[Any]) -> list[Tensor]:
    return [leaf for leaf in leaves if isinstance(leaf, Tensor)]


def _clone_outputs(leaves: list[Any]) -> list[Any]:
    """Clone the tensors, and one that appears several times only once."""
    copies = {key: leaf.clone() for key, leaf in {id(leaf): leaf for leaf in _tensors(leaves)}.items()}
    return [copies.get(id(leaf), leaf) for leaf in leaves]


class CapturedStep:
    """Captures `step` for inputs like `example`, on `device`. It must neither upload nor read back.

    Inputs and outputs are nested tensors and constants. It raises a `RuntimeError` if the capture fails, or if the
    graph's outputs for `example` are not those of `step`.
    """

    ROUNDING = 1e-5  # The relative and the absolute tolerance of that comparison.

    def __init__(self, step: Callable[..., Any], example: tuple[Any, ...], device: torch.device) -> None:
        self.device, self.graph = device, torch.cuda.CUDAGraph()
        leaves, layout = tree_flatten(example)
        # The buffers serve callers inside and outside of inference mode.
        with _exclusive_use(device) as current, torch.inference_mode(False), torch.no_grad():
            leaves = [leaf.clone() if isinstance(leaf, Tensor) else leaf for leaf in leaves]
            self.inputs, self.streams, inputs = _tensors(leaves), {current}, tree_unflatten(leaves, layout)
            side = _unused_stream(self.graph, device)
            side.wait_stream(current)
            try:
                with torch.cuda.stream(side):  # A capture that fails does not restore the stream by itself.
                    expected = tree_flatten(step(*inputs))[0]  # Libraries make their workspaces on a first call.
                    capturing = torch.cuda.graph(self.graph, stream=side, capture_error_mode="thread_local")
                    with _without_collection(), capturing:
                        outputs = step(*inputs)
                    self.outputs, self.layout = tree_flatten(outputs)
                    self.graph.replay()
                    self.compare(_tensors(expected))
            finally:
                current.wait_stream(side)

    def compare(self, expected: list[Tensor]) -> None:
        for replayed, wanted in zip(_tensors(self.outputs), expected, strict=True):
            if not torch.allclose(replayed, wanted, self.ROUNDING, self.ROUNDING, equal_nan=True):
                raise RuntimeError("its replay differs from the plain result")

    def __call__(self, tensors: list[Tensor]) -> Any:
        """Return the outputs for inputs with these `tensors`, as copies that the next call leaves alone."""
        with _exclusive_use(self.device) as stream, torch.no_grad():
            if stream not in self.streams:  # The buffers must not be reused while that stream still reads them.
                self.streams.add(stream)
                for buffer in self.inputs:
                    buffer.record_stream(stream)
            torch._foreach_copy_(self.inputs, tensors)
            self.graph.replay()
            return tree_unflatten(_clone_outputs(self.outputs), self.layout)
