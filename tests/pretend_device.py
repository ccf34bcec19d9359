"""A device that keeps its tensors on the CPU, and refuses what a GPU would. Importing this registers it for good."""

import torch
from torch.utils._python_dispatch import return_and_correct_aliasing
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.backend_registration import _setup_privateuseone_for_python_backend

from torchsal.ops import dispatch
from torchsal.ops.native import CPU_FAULT

_setup_privateuseone_for_python_backend("pretend")
DEVICE, HOST = torch.device("pretend", 0), torch.device("cpu")
aten = torch.ops.aten
INDEXING = {aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_}
RANGES = aten.arange.default, aten.arange.start, aten.arange.start_step, aten.linspace.default
FACTORIES = aten.empty.memory_format, aten.empty_strided.default, aten.eye.default, aten.eye.m, *RANGES


def check_not_mixed(function, args, kwargs):
    """A GPU takes scalars from the host, indices into its own tensors, and copies."""
    if function.overloadpacket is aten.copy_:
        return
    if function.overloadpacket in INDEXING:
        args = args[0], *args[2:]
    for one in tree_leaves((args, kwargs)):
        if torch.is_tensor(one) and not isinstance(one, Pretend) and (one.dim() or function.namespace == "torchsal"):
            raise RuntimeError(f"{function} got a host tensor of {list(one.shape)} beside one on the device")


class Pretend(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl

    @staticmethod
    def __new__(cls, held):
        layout = {"strides": held.stride(), "storage_offset": held.storage_offset(), "dtype": held.dtype}
        with torch.inference_mode(held.is_inference()):
            tensor = torch.Tensor._make_wrapper_subclass(cls, held.shape, device=DEVICE, **layout)
        tensor.held = held
        return tensor

    def tolist(self):
        return self.held.tolist()

    @classmethod
    def __torch_dispatch__(cls, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function.overloadpacket is aten.to:  # Inference mode passes it on whole, with its device in any place.
            return function.decompose(*args, **kwargs)
        check_not_mixed(function, args, kwargs)
        own_args, own_kwargs = tree_map_only(Pretend, lambda one: one.held, (args, kwargs))
        leaves = own_kwargs.get("device") == HOST
        if "device" in own_kwargs:
            own_kwargs["device"] = HOST
        result = function(*own_args, **own_kwargs)
        return result if leaves else return_and_correct_aliasing(function, args, kwargs, wrapped(result))


def wrapped(result):
    return tree_map_only(torch.Tensor, Pretend, result)


def made_on_the_host(function):
    return lambda *args, **kwargs: Pretend(function(*args, **kwargs | {"device": HOST}))


def copy_from(source, target, non_blocking=False):
    getattr(target, "held", target).copy_(getattr(source, "held", source))
    return target


LIBRARY = torch.library.Library("aten", "IMPL")
for factory in FACTORIES:
    LIBRARY.impl(factory, made_on_the_host(factory), "PrivateUse1")
LIBRARY.impl("_copy_from", copy_from, "PrivateUse1")
dispatch.runs_kernels = lambda _: not CPU_FAULT
