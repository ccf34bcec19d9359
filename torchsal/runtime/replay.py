"""When a step is replayed as a CUDA graph, and which graphs are kept.

A graph repeats the launches that it recorded, and runs no Python. So it is used only while everything that the Python
would have read is as it was. In any doubt the step runs as it is.
"""

import logging
import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, WeakSet

import torch
from torch import Tensor, nn
from torch.nn.modules import module as module_hooks
from torch.utils._python_dispatch import is_in_torch_dispatch_mode
from torch.utils._pytree import tree_flatten

from ..ops.switch import runs_kernels, uses_kernels
from .capture import CapturedStep

Outputs = TypeVar("Outputs")

MOST_GRAPHS = 4  # The graphs that each model keeps.
MOST_SHAPES = 64  # The input shapes that each model remembers, in case they recur.
STALE_AFTER = 32  # Only a graph that was unused for this many calls makes way, so shapes in turn do not thrash.
FREE_SHARE = 0.5  # A graph that leaves a smaller share of the device's memory free is not kept.

_ON_THE_HOST = "torchsal.vision.other_flows"
_CONTAINERS = (nn.Sequential, nn.ModuleList, nn.ModuleDict, nn.Identity)
_PLAIN = (bool, int, float, str)
_MODULE_FIELDS = frozenset(vars(nn.Module())) - {"training"}


def _is_capturable(module: nn.Module, is_vouched_for: bool) -> bool:
    """Other people's modules may read back, draw random numbers or keep state, unless they say `capturable = True`.

    A stage that says so also vouches for the layers of `torch.nn` inside it.
    """
    kind = type(module)
    is_ours = kind.__module__.startswith("torchsal.") and kind.__module__ != _ON_THE_HOST
    is_layer = is_vouched_for and kind.__module__.startswith("torch.nn.")
    declared = vars(module).get("capturable", getattr(kind, "capturable", is_ours or is_layer or kind in _CONTAINERS))
    return bool(declared) and not module._forward_hooks and not module._forward_pre_hooks


def fingerprint(owner: nn.Module) -> tuple[list[Any], list[Tensor]] | None:
    """Return all of `owner` that a graph has built in: its settings, which include addresses, and its tensors.

    It is `None` if a part cannot be captured. The owner's own buffers hold results, and are not read.
    """
    settings: list[Any] = []
    tensors: list[Tensor] = []
    modules = [(owner, False)]
    for module, is_vouched_for in modules:
        if not _is_capturable(module, is_vouched_for):
            return None
        kind, fields = type(module), vars(module)
        vouches = is_vouched_for or (module is not owner and ("capturable" in fields or hasattr(kind, "capturable")))
        settings += [id(module), kind, *[getattr(kind, name, None) for name in getattr(kind, "__constants__", ())]]
        for name in sorted(fields.keys() - _MODULE_FIELDS):
            value = fields[name]
            if type(value) in _PLAIN:
                settings += [name, value]
            elif type(value) in (list, tuple):
                settings += [name, repr(value)]
            elif isinstance(value, Tensor):
                tensors.append(value)
            elif callable(value) and hasattr(kind, name):  # A method was replaced.
                return None
        held = [*module._parameters.values(), *(() if module is owner else module._buffers.values())]
        tensors += [tensor for tensor in held if tensor is not None]
        modules += [(part, vouches) for part in module._modules.values() if part is not None]
    if any([type(tensor) not in (Tensor, nn.Parameter) for tensor in tensors]):
        return None
    settings += [(tensor.data_ptr(), tensor.dtype, tensor.shape, tensor.stride()) for tensor in tensors]
    return settings, tensors


def _torch_settings() -> tuple[Any, ...]:
    """Return the settings by which torch chooses among its kernels."""
    backends: Any = torch.backends
    cudnn = backends.cudnn
    exact = torch.are_deterministic_algorithms_enabled(), cudnn.deterministic, torch.is_autocast_enabled("cuda")
    return *exact, cudnn.enabled, cudnn.benchmark, cudnn.conv.fp32_precision, backends.cuda.matmul.fp32_precision


def on_a_gpu(tensor: Tensor) -> bool:
    """Whether `tensor` is on a GPU, outside of any graph that the caller is capturing."""
    return tensor.is_cuda and not torch.cuda.is_current_stream_capturing()


def _is_watched() -> bool:
    """Whether anything needs to see the operators: a tracer, a dispatch mode, `torch.func` or a global hook."""
    hooked = module_hooks._global_forward_hooks or module_hooks._global_forward_pre_hooks
    transformed = torch._C._are_functorch_transforms_active()
    return bool(torch.jit.is_tracing() or is_in_torch_dispatch_mode() or transformed or hooked)


@dataclass
class _Shape:
    """Inputs of one kind: the call that last had them, their graph, and whether one was tried."""

    last_call: int
    graph: CapturedStep | None = None
    tried: bool = False


class _GraphCache:
    """The graphs of one model, for as long as it has one fingerprint. A cache that `is_closed` takes no more."""

    def __init__(self, settings: list[Any]) -> None:
        self.settings, self.calls, self.is_closed = settings, 0, False
        self.shapes: OrderedDict[Hashable, _Shape] = OrderedDict()

    def count_call(self, key: Hashable) -> _Shape | None:
        """Count a call, and return its shape if that has been met before."""
        if self.is_closed:
            return self.shapes.get(key)
        self.calls += 1
        shape = self.shapes.pop(key, None)
        self.shapes[key] = shape or _Shape(self.calls)
        self.shapes[key].last_call = self.calls
        if len(self.shapes) > MOST_SHAPES:
            self.shapes.popitem(last=False)
        return shape

    def make_room(self) -> bool:
        """Return whether another graph may be kept, after dropping a stale one if need be."""
        held = [key for key, shape in self.shapes.items() if shape.graph is not None]
        if len(held) < MOST_GRAPHS:
            return True
        is_stale = self.calls - self.shapes[held[0]].last_call > STALE_AFTER
        if is_stale:
            del self.shapes[held[0]]
        return is_stale


# The graphs lie outside of their models, which can therefore still be copied and saved.
_caches: WeakKeyDictionary[nn.Module, _GraphCache] = WeakKeyDictionary()
_callers: WeakSet[threading.Thread] = WeakSet()
_lock = threading.RLock()


def forget_graphs(owner: nn.Module) -> None:
    """Free the graphs of `owner` now. Otherwise they go with it, or at its first call after a change."""
    with _lock:
        _caches.pop(owner, None)


def stop_capturing(owner: nn.Module) -> None:
    """Keep the graphs that `owner` has, and capture no more: a capture takes the time of three calls."""
    with _lock:
        if owner in _caches:
            _caches[owner].is_closed = True


def _drop_all_graphs() -> bool:
    """Give up every model's graphs for good, to free their memory. Returns whether there were any."""
    with _lock:
        held = [shape for cache in _caches.values() for shape in cache.shapes.values() if shape.graph is not None]
        for shape in held:
            shape.graph = None
    return bool(held)


def _capture(name: str, step: Callable[..., Any], inputs: tuple[Any, ...], device: torch.device) -> CapturedStep | None:
    try:
        graph = CapturedStep(step, inputs, device)
    except torch.OutOfMemoryError:
        return None
    except RuntimeError as error:
        cause = str(error).partition("\n")[0]
        logging.getLogger("torchsal").warning(f"torchsal: {name} runs without a CUDA graph: {cause}")
        return None
    torch.cuda.empty_cache()
    free, total = torch.cuda.mem_get_info(device)
    if free >= FREE_SHARE * total:
        return graph
    del graph
    torch.cuda.empty_cache()
    return None


def _graph_for(
    owner: nn.Module, step: Callable[..., Any], inputs: tuple[Any, ...], cautious: bool
) -> tuple[CapturedStep | None, list[Tensor]]:
    """Return the graph that may stand in for this call, if any, and the tensors among `inputs`."""
    leaves, layout = tree_flatten(inputs)
    tensors = [leaf for leaf in leaves if isinstance(leaf, Tensor)]
    device = tensors[0].device
    if not on_a_gpu(tensors[0]) or _is_watched() or any([type(t) is not Tensor or t.device != device for t in tensors]):
        return None, tensors
    current, kernels = fingerprint(owner), runs_kernels(tensors[0])
    if current is None:
        forget_graphs(owner)
        return None, tensors
    settings, weights = current
    if torch.is_grad_enabled() and any([tensor.requires_grad for tensor in tensors + weights]):
        return None, tensors

    kinds = tuple([(leaf.shape, leaf.dtype) if isinstance(leaf, Tensor) else leaf for leaf in leaves])
    key = getattr(step, "func", step).__name__, layout, kinds, device, kernels, _torch_settings()
    with _lock:
        _callers.add(threading.current_thread())
        cache = _caches.get(owner)
        if cache is None or cache.settings != settings:
            cache = _caches[owner] = _GraphCache(settings)
        shape = cache.count_call(key)
        if shape is None:
            return None, tensors
        is_alone = sum(thread.is_alive() for thread in _callers) == 1
        is_safe = not cautious or (kernels and uses_kernels(owner) and is_alone)
        if is_safe and not (shape.tried or cache.is_closed) and cache.make_room():
            shape.tried = True
            shape.graph = _capture(type(owner).__name__, step, inputs, device)
        return shape.graph, tensors


def run_with_graph(owner: nn.Module, step: Callable[..., Outputs], *inputs: Any, cautious: bool = False) -> Outputs:
    """Return `step(*inputs)`. From the second call with inputs of the same shapes, a GPU replays a graph of it.

    If the capture fails, a warning says why, once, and the step runs as it is.

    Args:
        owner: the model. The step may read its plain attributes, its parameters and all of its stages.
        step: a method of it, or a `partial` of one, which changes nothing and neither uploads nor reads back.
        inputs: nested tensors, of which there is at least one, and constants.
        cautious: capture nothing on the operators' torch references, nor while another thread that has run a model
            lives. CUDA forbids that thread to synchronise the whole device during a capture.
    """
    if torch.compiler.is_compiling():
        return step(*inputs)
    graph, tensors = _graph_for(owner, step, inputs, cautious)
    try:
        return step(*inputs) if graph is None else graph(tensors)
    except torch.OutOfMemoryError:
        if not _drop_all_graphs():
            raise
    del graph
    return step(*inputs)
