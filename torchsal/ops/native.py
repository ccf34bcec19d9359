"""Loads the kernel libraries, and finds out whether the CUDA one can launch."""

import ctypes
import json
import logging
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Any

import torch

FOLDER = Path(__file__).parent
REMEDY = "reinstall torchsal here with `pip install --no-build-isolation .` and an nvcc that suits the GPU's driver"


def _build_fault(name: str) -> str:
    """Return why the library `name`, "cpu" or "cuda", was not built, or "" if it was."""
    record = FOLDER / "_build.json"
    if (FOLDER / f"_{name}.so").exists():
        return ""
    return (record.exists() and json.loads(record.read_text())[name]) or "the package was not built"


@cache
def _load(name: str) -> str:
    """Load the library `name`. Return why that failed, or "" if it did not."""
    try:
        torch.ops.load_library(str(FOLDER / f"_{name}.so"))
    except OSError as error:
        return f"_{name}.so does not load: {error.__cause__ or error}"
    return ""


CPU_FAULT = _build_fault("cpu") or _load("cpu")
"""Why there are no CPU kernels, or "" if there are. Their library also defines the operators."""


def _launch_fault(gpu: int) -> str:
    """Return why a trial kernel does not launch on GPU number `gpu`, or "" if it does."""
    try:
        probe = ctypes.CDLL(str(FOLDER / "_probe.so")).torchsal_launch_fault
    except OSError as error:
        return f"_probe.so does not load: {error}"
    probe.restype = ctypes.c_char_p
    with ThreadPoolExecutor(1) as thread:  # The probe changes its thread's device.
        fault = thread.submit(probe, gpu).result().decode()
    return fault and f"they cannot launch on cuda:{gpu} ({fault})"


@cache
def cuda_fault(gpu: int | None) -> str:
    """Load the CUDA kernels if they launch on GPU number `gpu`. Return why they cannot be used, or "" if they can.

    With `None`, no launch is tried. This is not done on import, because a process that has started CUDA cannot fork.
    """
    if CPU_FAULT:
        return f"they need the CPU kernels, and {CPU_FAULT}"
    return _build_fault("cuda") or (_launch_fault(gpu) if gpu is not None else "") or _load("cuda")


def slow_gpu_notice(gpu: int) -> str:
    """Return the line that tells a user why GPU number `gpu` runs the references, or "" if it does not."""
    fault = cuda_fault(gpu)
    return fault and f"torchsal: the GPU runs without its CUDA kernels, and so more slowly: {fault}; {REMEDY}"


_warned_gpus: set[int] = set()


def gpu_has_kernels(gpu: int) -> bool:
    """Whether GPU number `gpu` runs the kernels. For the first GPU that does not, this logs a warning."""
    notice = slow_gpu_notice(gpu)
    if notice and not _warned_gpus:
        _warned_gpus.add(gpu)
        logging.getLogger("torchsal").warning(notice)
    return not notice


def kernel_status() -> dict[str, Any]:
    """Say which kernel libraries work, and why the others do not. Where there is a GPU, this tries a launch on it."""
    fault = cuda_fault(torch.cuda.current_device() if torch.cuda.is_available() else None)
    return {
        "cpu_kernels": not CPU_FAULT,
        "cuda_kernels": not fault,
        "cpu_reason": CPU_FAULT or "loaded",
        "cuda_reason": fault or "loaded",
    }
