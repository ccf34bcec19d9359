"""Saving a model as TorchScript."""

import copy
import io
import warnings
import zipfile
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ..errors import UnavailableError
from ..longterm.base import ClipModel
from ..online.tracker import KeyObjectTracker
from ..ops import use_kernels
from ..ops.native import CPU_FAULT
from ..ops.switch import script_with_kernels
from ..vision.sam2 import SAM2


def export_model(model: nn.Module, path: str | Path, native: bool = False) -> None:
    """Script `model` and write it to `path`, for clips of any length and size.

    The file loads with torch alone. If `native`, it calls torchsal's kernels, which is several times faster and
    needs their library loaded. A tracker is saved with `segment=False`, so its mask lies within its box.
    """
    if any(isinstance(part, SAM2) for part in model.modules()):
        raise ValueError("SAM 2 cannot be scripted: export the model without its refinement")
    if native and CPU_FAULT:
        raise UnavailableError(f"a native export needs the CPU kernels, and {CPU_FAULT}")
    model = use_kernels(copy.deepcopy(model), native)
    if isinstance(model, KeyObjectTracker):
        model.segment = False
        model.reset()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*torch.jit.*")  # That TorchScript is deprecated is in the docs.
        script_with_kernels(native)
        try:
            scripted = torch.jit.script(model)
            # Other people's stages may not take a tiny clip, and the file would then not load.
            is_all_ours = all(type(part).__module__.startswith("torchsal.") for part in model.modules())
            if isinstance(model, ClipModel) and not native and is_all_ours:
                _rehearse_on_loading(scripted, model)
        finally:
            script_with_kernels(True)
        archive = io.BytesIO()
        torch.jit.save(scripted, archive)
    Path(path).write_bytes(_without_source(archive.getvalue()))


def _rehearse_on_loading(scripted: Any, model: ClipModel) -> None:
    """Make `torch.jit.load` run the model once, on a tiny clip, so that its first real call starts quickly.

    TorchScript would inline everything into one graph of some 50,000 nodes, and spend seconds on that in each of the
    first two calls. It inlines nothing while a file loads, and a function keeps the graph with which it first ran.
    """
    parts = [*model.named_children(), *model.named_buffers(recurse=False), *model.named_parameters(recurse=False)]
    names = [name for name, value in [*vars(model).items(), *parts] if value is not None]
    fields = [f"self.{name}" for name in names if hasattr(scripted, name) and name not in vars(scripted)]
    restoring = "\n    ".join(f"{field} = state[{index}]" for index, field in enumerate(fields))
    scripted.define(f"""
def __getstate__(self):
    return {", ".join(fields)}

def __setstate__(self, state):
    {restoring}
    if not self.precision.is_meta:
        self.forward(self.precision.new_zeros([18, 3, 24, 24], dtype=torch.uint8))
""")


def _without_source(archive: bytes) -> bytes:
    """Leave out the records that map the code back to Python files, which name each by its absolute path."""
    stripped = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as whole, zipfile.ZipFile(stripped, "w") as kept:
        for record in whole.infolist():
            if not record.filename.endswith(".debug_pkl"):
                kept.writestr(zipfile.ZipInfo(record.filename), whole.read(record), record.compress_type)
    return stripped.getvalue()
