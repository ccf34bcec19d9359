"""Count what would hold up a GPU: python -m bench.counts"""

import ctypes
import weakref
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import torch
from rich.progress import Progress
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from torchsal import KeyObjectTracker, LongTermSaliency, stream
from torchsal.cli.demo import encode_clip
from torchsal.cli.options.settings import DEFAULT_SAVE, Settings, parse_save
from torchsal.cli.run import run_clip
from torchsal.io import open_source
from torchsal.ops import native, use_kernels
from torchsal.synthetic import render_clip

from .goals import verdict

# These make the host wait on CUDA: for a value, for an output's size, or for a solver's status.
WAITING = [
    "_local_scalar_dense",
    "item",
    "equal",
    "is_nonzero",
    "nonzero",
    "masked_select",
    "bincount",
    "_unique2",
    "unique_dim",
    "unique_consecutive",
    "_linalg_check_errors",
    "_linalg_eigh",
    "_linalg_svd",
]


class Counts(NamedTuple):
    """What one piece of work asks of a device.

    Attributes:
        calls: the calls of torch's operators and of ours.
        launches: the kernel launches inside our operators.
        read_backs: how often the host waits for the device.
        views: how many of the calls only make a view.
        uploads: the copies of Python's numbers or NumPy's arrays to the device.
    """

    calls: int
    launches: int
    read_backs: int
    views: int
    uploads: int


class OperatorCounter(TorchDispatchMode):
    calls = waits = views = uploads = 0

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.calls += 1
        self.waits += function.overloadpacket.__name__ in WAITING
        self.views += function.is_view
        self.uploads += function.overloadpacket.__name__ == "lift_fresh"
        return function(*args, **(kwargs or {}))


class ReadBackCounter(TorchFunctionMode):
    """These read a CPU tensor without dispatching."""

    waits = 0

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        self.waits += function in (torch.Tensor.tolist, torch.Tensor.numpy)
        return function(*args, **(kwargs or {}))


def count(work: Callable[[], Any]) -> Counts:
    """Count one call of `work` on the CPU. No kernel of ours waits for the device."""
    launches = ctypes.CDLL(str(native.FOLDER / "_cpu.so")).torchsal_launches
    before = launches()
    with ReadBackCounter() as exports, OperatorCounter() as operators:
        work()
    return Counts(
        operators.calls, launches() - before, operators.waits + exports.waits, operators.views, operators.uploads
    )


def count_forward(frames: int, size: tuple[int, int]) -> Counts:
    model, video = LongTermSaliency(chunk_size=frames), render_clip(frames, size).video
    return count(lambda: model(video))


def count_stream(frames: int, size: tuple[int, int]) -> Counts:
    model, video = LongTermSaliency(chunk_size=frames), render_clip(frames, size).video
    return count(lambda: list(stream(model, iter(video))))


def count_run(frames: int, size: tuple[int, int]) -> Counts:
    """Count what `torchsal run` does on its main thread, with its default outputs and a GPU's chunks."""
    with TemporaryDirectory() as folder:
        encode_clip(render_clip(frames, size).video, Path(folder, "clip.mp4"))
        settings, source = (
            Settings(save=parse_save(DEFAULT_SAVE), device="cpu", chunk_size=160),
            open_source(Path(folder, "clip.mp4")),
        )
        model, bars = settings.load_model(), Progress(disable=True)
        return count(lambda: run_clip(source, Path(folder, "out"), settings, bars, overwrite=False, model=model))


def count_step(size: tuple[int, int], segment: bool = False) -> Counts:
    """Count a step of the tracker, for boxes or with masks, once it follows an object."""
    tracker, video = KeyObjectTracker(segment=segment), render_clip(5, size, pause=(0, 0)).video
    tracker(video[:-1])
    return count(lambda: tracker.step(video[-1]))


class MemoryTracker(TorchDispatchMode):
    """Follows the storage that operators return, until it is freed."""

    def __init__(self) -> None:
        super().__init__()
        self.live: dict[int, int] = {}
        self.held = self.peak = 0

    def free(self, key: int) -> None:
        self.held -= self.live.pop(key)

    def __torch_dispatch__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        output = function(*args, **(kwargs or {}))
        for storage in (leaf.untyped_storage() for leaf in tree_leaves(output) if torch.is_tensor(leaf)):
            if id(storage) not in self.live:
                self.live[id(storage)] = storage.nbytes()
                self.held += storage.nbytes()
                weakref.finalize(storage, self.free, id(storage))
        self.peak = max(self.peak, self.held)
        return output


def working_memory(frames: int, size: tuple[int, int], kernels: bool) -> int:
    """Return the default model's peak bytes beyond its input and output, chunked as on a GPU, on meta tensors."""
    model = use_kernels(LongTermSaliency(), kernels).to("meta")
    with MemoryTracker() as tracked:
        video = torch.empty(frames, 3, *size, dtype=torch.uint8, device="meta")
        result = model(video)
    return tracked.peak - sum(field.nbytes for field in (video, *result))


if __name__ == "__main__":
    for length in (80, 160):
        print(length, "frames:", count_forward(length, (480, 854)))
    print("A stream of 80 frames:", count_stream(80, (480, 854)))
    print("torchsal run on three windows:", count_run(336, (480, 854)))
    print("A tracker step:", count_step((480, 854)))
    masks = count_step((480, 854), segment=True)
    most = masks.calls - masks.views + masks.launches  # Our operators count once more than they launch.
    print(f"With masks: {masks}; at most {most} launches (goal 800: {verdict(most, 800, at_most=True)})")
    for shape in ((480, 854), (1080, 1920), (2160, 3840), (4320, 7680)):
        used = [working_memory(160, shape, kernels) / 1e9 for kernels in (True, False)]
        print("160 frames of {}p: {:.2f} GB, or {:.2f} on the references".format(shape[0], *used))
