"""Replaying a step as a CUDA graph: one launch in place of some two thousand."""

import logging
import threading
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_leaves, tree_map

from ..ops.switch import runs_kernels


class Replay:
    """Captures `step`, which takes and returns nested tensors of fixed shapes, and never reads back."""

    WARM_UPS = 2  # Libraries make their handles and workspaces on a first call, which cannot be captured.

    def __init__(self, step: Callable[..., Any], *example: Any) -> None:
        self.lock, self.graph, self.idle = threading.Lock(), torch.cuda.CUDAGraph(), torch.cuda.Event()
        own, side = torch.cuda.current_stream(), torch.cuda.Stream()
        with torch.inference_mode(False), torch.no_grad():  # The buffers serve callers inside and outside of that mode.
            self.inputs = tree_map(Tensor.clone, example)
            side.wait_stream(own)
            try:
                with torch.cuda.stream(side):  # A capture that fails does not restore the stream by itself.
                    for _ in range(self.WARM_UPS):
                        step(*self.inputs)
                    with torch.cuda.graph(self.graph, stream=side, capture_error_mode="thread_local"):
                        self.outputs = step(*self.inputs)
            finally:
                own.wait_stream(side)
        self.idle.record()

    def __call__(self, *inputs: Any) -> Any:
        """Return copies of the outputs, which the next call leaves alone, from any thread or stream."""
        with self.lock:
            self.idle.wait()
            torch._foreach_copy_(tree_leaves(self.inputs), tree_leaves(inputs))
            self.graph.replay()
            outputs = tree_map(Tensor.clone, self.outputs)
            self.idle.record()
        return outputs


_replays: WeakKeyDictionary[nn.Module, dict[Any, Replay | None]] = WeakKeyDictionary()
_capturing = threading.Lock()


def forget_graphs(owner: nn.Module) -> None:
    _replays.pop(owner, None)


def replayed(owner: nn.Module, step: Callable[[Any, Tensor], Any], state: Any, frames: Tensor) -> Any:
    """Return `step(state, frames)`, by a graph that is kept for `owner` and such frames.

    The graphs lie outside the module, so that it can still be copied and saved. If the step cannot be captured, a
    warning says why, once, and it runs as it is.
    """
    key = frames.shape, frames.dtype, frames.device, runs_kernels(frames)
    with torch.cuda.device(frames.device):
        with _capturing:
            known = _replays.setdefault(owner, {})
            if key not in known:
                try:
                    known[key] = Replay(step, state, frames)
                except RuntimeError as error:
                    known[key] = None
                    cause = str(error).splitlines()[0]
                    logging.getLogger("torchsal").warning(f"torchsal: the tracker runs without a CUDA graph: {cause}")
        return (known[key] or step)(state, frames)
