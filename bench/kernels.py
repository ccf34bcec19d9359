"""Time each kernel beside its floor and its torch reference: python -m bench.kernels

Each kernel gets the largest call that the default model makes to it on one chunk of 480p frames. A kernel's floor is
the time that a plain copy takes for as many bytes as it must read and write. A second table times the assignment beside
scipy, and beside torch-linear-assignment where that is installed.
"""

import importlib.util
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from torchsal import LongTermSaliency, ops
from torchsal.synthetic import render_clip

from .clips import parser, print_table

ASSIGNMENTS = [(100_000, 3, 8), (10_000, 32, 32), (256, 100, 100), (16, 300, 300), (1, 1000, 1000)]


def milliseconds(work: Callable[[], Any], device: torch.device, repeats: int = 3) -> float:
    """Return the best of `repeats` runs, after one to warm up."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        work()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
        times.append(1000 * (time.perf_counter() - start))
    return min(times[1:])


def size(*values: Any) -> int:
    return sum(leaf.nbytes for leaf in tree_leaves(values) if isinstance(leaf, Tensor))


class LargestCalls(TorchDispatchMode):
    """Keeps, for each of our operators, the bytes and the arguments of its largest call."""

    def __init__(self) -> None:
        super().__init__()
        self.calls: dict[str, tuple[int, tuple]] = {}

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        output, name = function(*args, **(kwargs or {})), function.overloadpacket.__name__
        if function.namespace == "torchsal" and size(args, output) > self.calls.get(name, (0,))[0]:
            self.calls[name] = size(args, output), args
        return output


def operator_function(name: str) -> Callable[..., Any]:
    """Return the Python function of an operator, which `torchsal.ops` may not export."""
    modules = [module for path, module in sys.modules.items() if path.startswith("torchsal.ops.")]
    return next(vars(module)[name] for module in modules if f"{name}_reference" in vars(module))


def time_assignment(costs: Tensor) -> dict[str, float]:
    """scipy runs in a loop over at most 1,000 of the problems, and its time is scaled up."""
    some = costs[:1000].double().cpu().numpy()
    loop = milliseconds(lambda: [linear_sum_assignment(problem) for problem in some], costs.device)
    times = {"ms": milliseconds(lambda: ops.assign(costs), costs.device), "scipy ms": loop * len(costs) / len(some)}
    if importlib.util.find_spec("torch_linear_assignment"):
        peer = importlib.import_module("torch_linear_assignment").batch_linear_assignment
        times["torch-linear-assignment ms"] = milliseconds(lambda: peer(costs), costs.device)
    return times


@torch.inference_mode()
def main() -> None:
    device = torch.device(parser(__doc__).parse_args().device)
    model, video = LongTermSaliency().to(device), render_clip(80, (480, 854), pause=(0, 0)).video.to(device)
    block = torch.zeros(2, 2**27, dtype=torch.uint8, device=device)
    per_byte = milliseconds(lambda: block[0].copy_(block[1]), device) / block.nbytes
    rows = {}
    with LargestCalls() as largest:
        model(video)
    for name, (moved, arguments) in largest.calls.items():
        call = partial(operator_function(name), *arguments)
        rows[name] = {"MB": moved / 1e6, "floor ms": moved * per_byte, "kernel ms": milliseconds(call, device)}
        with ops.references():
            rows[name]["reference ms"] = milliseconds(call, device)
    title = torch.cuda.get_device_name(device) if device.type == "cuda" else f"{torch.get_num_threads()} threads"
    print_table(title, rows, ["MB", "floor ms", "kernel ms", "reference ms"])
    rows = {" x ".join(map(str, shape)): time_assignment(torch.rand(shape, device=device)) for shape in ASSIGNMENTS}
    print_table("assign", rows, list(next(iter(rows.values()))))


if __name__ == "__main__":
    main()
