"""What this installation has."""

import platform
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import torch

from torchsal import __version__
from torchsal.cli.options.settings import default_device
from torchsal.ops import kernel_status


def installation_info() -> dict[str, Any]:
    """Return the versions, the devices, and which kernels are loaded and why."""
    return {
        "torchsal": __version__,
        "python": platform.python_version(),
        "torch": str(torch.__version__),
        "ffmpeg": _ffmpeg_version(),
        "device": default_device(),
        "gpus": [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())],
        "threads": torch.get_num_threads(),
        **kernel_status(),
        "optional": {name: _version(name) for name in ("timm", "transformers", "ray", "matplotlib")},
    }


def format_info(facts: dict[str, Any]) -> str:
    """Return `installation_info` as lines for a person to read."""
    lines = {name: facts[name] or "not installed" for name in ("torchsal", "python", "torch", "ffmpeg")}
    lines["device"] = f"{facts['device']} ({', '.join(facts['gpus']) or 'no GPU'}; {facts['threads']} CPU threads)"
    for kind in ("cpu", "cuda"):
        state = "loaded" if facts[f"{kind}_kernels"] else "not loaded"
        reason = facts[f"{kind}_reason"]
        lines[f"{kind.upper()} kernels"] = f"{state}: {reason}" if reason and reason != state else state
    lines |= {name: installed or "not installed" for name, installed in facts["optional"].items()}
    return "\n".join(f"{name:14}{value}" for name, value in lines.items())


def _ffmpeg_version() -> str | None:
    try:
        import av
    except ImportError:
        return None
    return av.ffmpeg_version_info


def _version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None
