"""Saving a model as TorchScript."""

import copy
import io
import warnings
import zipfile
from pathlib import Path

import torch
from torch import nn

from ..errors import UnavailableError
from ..online.tracker import KeyObjectTracker
from ..ops import use_kernels
from ..ops.native import CPU_FAULT
from ..ops.switch import script_with_kernels
from ..vision.sam2 import SAM2


def export_model(model: nn.Module, path: str | Path, native: bool = False) -> None:
    """Script `model` and write it to `path`, for clips of any length and size.

    The file loads with torch alone. If `native`, it calls torchsal's kernels, which is several times faster and
    needs their library loaded. A tracker is saved with `segment=False`, since its graph cut is not torch code.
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
        finally:
            script_with_kernels(True)
    Path(path).write_bytes(_without_source(scripted.save_to_buffer()))


def _without_source(archive: bytes) -> bytes:
    """Leave out the records that map the code back to Python files, which name each by its absolute path."""
    stripped = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as whole, zipfile.ZipFile(stripped, "w") as kept:
        for record in whole.infolist():
            if not record.filename.endswith(".debug_pkl"):
                kept.writestr(zipfile.ZipInfo(record.filename), whole.read(record), record.compress_type)
    return stripped.getvalue()
